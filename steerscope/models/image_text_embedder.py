"""SigLIP's two towers, which label the words that an image shows."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from jaxtyping import Float
from PIL import Image
from torch.nn import functional as F

from steerscope.models.checkpoint import Checkpoint
from steerscope.models.cpu.layers import install_cpu_kernels
from steerscope.models.loading import NO_REMOTE_CODE, suppress_warnings

TEXT_LENGTH = 64  # SigLIP pools the last position, so it needs the padding that it was trained with


class ImageTextEmbedder:
    """Unit vectors in one space for images and texts. The weights load on first use."""

    def __init__(self, device: torch.device) -> None:
        self.checkpoint, self._device = Checkpoint.resolve("siglip"), device

    @torch.no_grad()
    def embed_image(self, image: Image.Image) -> Float[np.ndarray, " dimension"]:
        pixels = self._processor(images=[image], return_tensors="pt")["pixel_values"].to(self._device)
        return F.normalize(self._model.vision_model(pixels).pooler_output)[0].cpu().numpy()

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> Float[np.ndarray, "text dimension"]:
        options = {"padding": "max_length", "max_length": TEXT_LENGTH, "truncation": True}
        ids = self._processor(text=list(texts), return_tensors="pt", **options)["input_ids"]
        return F.normalize(self._model.text_model(ids.to(self._device)).pooler_output).cpu().numpy()

    @cached_property
    @suppress_warnings()  # about the token ids in SigLIP's published config
    def _processor(self) -> Any:
        return transformers.AutoProcessor.from_pretrained(self.checkpoint.download_files(), **NO_REMOTE_CODE)

    @cached_property
    @suppress_warnings()
    def _model(self) -> Any:
        model = transformers.AutoModel.from_pretrained(
            self.checkpoint.download_files(), use_safetensors=True, use_kernels=False, **NO_REMOTE_CODE
        )
        return install_cpu_kernels(model.requires_grad_(False).to(self._device))
