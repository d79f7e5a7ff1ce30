"""The one inference path: image -> tower up to the edit layer -> edits -> rest of the tower -> words.

The runner caches nothing. `inference.CachedRunner` caches in memory, and `OutputStore` on disk.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from uuid import UUID, uuid4

import numpy as np
import torch
from jaxtyping import Float
from PIL import Image
from torch import Tensor

from steerscope.models import generation, scoring
from steerscope.models.device import autocast_bf16
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS, Question
from steerscope.models.vision_tower import Activations, Pixels, Pooled, VisionTower
from steerscope.models.vlm import VLM, ImageTokens
from steerscope.sae.autoencoder import Patches
from steerscope.sae.calibration import CalibratedSAE
from steerscope.sae.patch_activations import PatchActivations
from steerscope.steering.attributes.attribute import Attribute
from steerscope.steering.edits import Edit
from steerscope.steering.interventions import ActivationEditor


@dataclass(frozen=True, eq=False)
class EncodedImage:
    activations: Patches  # at the edit layer
    patch_activations: PatchActivations
    image_activations: Float[np.ndarray, " neuron"]
    id: UUID = field(default_factory=uuid4)  # a cache key that does not keep the arrays alive


@dataclass(frozen=True, eq=False)
class VisionOutput:
    pooled: Pooled  # the last layer, which probes read; on the CPU
    tokens: ImageTokens  # what the language model reads; on the device of the input activations


class ModelRunner:
    """A model that is split at `layer`. Encoding needs `sae`, and a `Swap` needs `attributes`."""

    def __init__(
        self,
        tower: VisionTower,
        layer: int,
        sae: CalibratedSAE | None = None,
        attributes: Mapping[str, Attribute] | None = None,
    ) -> None:
        tower.check_layer(layer)
        self.tower, self.layer, self._sae, self._attributes = tower, layer, sae, attributes or {}

    @property
    def vlm(self) -> VLM:
        assert isinstance(self.tower, VLM), "an encoder has no language model"
        return self.tower

    @property
    def sae(self) -> CalibratedSAE:
        """On the CPU."""
        assert self._sae is not None, "the runner has no SAE"
        return self._sae

    @cached_property
    def _cuda_sae(self) -> CalibratedSAE:
        """Copied at first use, since ZeroGPU has no GPU while the model loads."""
        return self.sae.to(self.tower.device)

    def get_editor(self, activations: Patches) -> ActivationEditor:
        """An editor on the device of `activations`."""
        sae = self._cuda_sae if activations.device.type == "cuda" else self.sae
        return ActivationEditor(sae, self._attributes, self.tower.patch_grid)

    @torch.no_grad()
    def forward_to_layer(self, pixels: Pixels, use_bf16: bool = False) -> Activations:
        """The residual stream at the edit layer. It stays on a CUDA device, and is otherwise on the CPU."""
        hidden = self.tower.embed_pixels(pixels.to(self.tower.device, self.tower.dtype))
        with autocast_bf16(self.tower.device, use_bf16):
            hidden = self.tower.run_blocks(hidden, 0, self.layer).float()
        return hidden if hidden.device.type == "cuda" else hidden.cpu()

    def compute_activations(self, image: Image.Image, use_bf16: bool = False) -> Patches:
        """`forward_to_layer` for one image, on the CPU. `use_bf16` trades about 1% of error for speed."""
        return self.forward_to_layer(self.tower.preprocess_images([image]), use_bf16)[0].cpu()

    @torch.no_grad()
    def compute_pooled_layers(self, image: Image.Image) -> Float[Tensor, "layer width"]:
        """The pooled activation at every layer, from 0 to the tower's depth."""
        tower = self.tower
        hidden = tower.embed_pixels(tower.preprocess_images([image]).to(tower.device, tower.dtype))
        pooled = [tower.pool_tokens(hidden)]
        for layer in range(tower.depth):
            hidden = tower.run_blocks(hidden, layer, layer + 1)
            pooled.append(tower.pool_tokens(hidden))
        return torch.cat(pooled)

    def encode_image(self, image: Image.Image) -> EncodedImage:
        return self.encode_activations(self.forward_to_layer(self.tower.preprocess_images([image]))[0])

    def encode_activations(self, activations: Patches) -> EncodedImage:
        sae = self.get_editor(activations).sae
        encoded = sae.encode_patches(activations, self.tower.patch_grid)
        return EncodedImage(activations, encoded, encoded.pool_top_patches(sae.autoencoder.neuron_count))

    def apply_edits(self, image: EncodedImage | Patches, edits: Sequence[Edit]) -> Patches:
        """The edited activations. An `EncodedImage` saves a clamp from encoding them again."""
        if isinstance(image, EncodedImage):
            editor = self.get_editor(image.activations)
            return editor.apply_edits(image.activations, edits, image.patch_activations)
        return self.get_editor(image).apply_edits(image, edits)

    def forward_from_layer(self, activations: Activations) -> VisionOutput:
        """Run the blocks above the edit layer, and the projector. It is differentiable."""
        hidden = self.tower.run_blocks(activations, self.layer, self.tower.depth)
        tokens = self.vlm.project_tokens(hidden).float().to(activations.device)
        return VisionOutput(self.tower.pool_tokens(hidden), tokens)

    def compute_tokens(self, images: Iterable[Patches], use_bf16: bool = False) -> ImageTokens:
        """One image at a time, so that only the smaller output is held for all."""
        forward = autocast_bf16(self.tower.device, use_bf16)(self.forward_from_layer)
        return torch.cat([forward(activations[None]).tokens for activations in images] or [torch.empty(0)])

    def generate_captions(
        self, images: Iterable[Patches], max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS, use_bf16: bool = False
    ) -> list[str]:
        """Each image's caption under the default prompt. No reported figure may set `use_bf16`."""
        if not len(tokens := self.compute_tokens(images, use_bf16)):
            return []
        with autocast_bf16(self.tower.device, use_bf16):
            return generation.generate_captions(self.vlm, tokens, self.vlm.default_prompt, max_new_tokens)

    def score_questions(self, activations: Activations, questions: Sequence[Question]) -> list[Tensor]:
        """The pooled last layer, then each plain question's word log-probabilities. It is differentiable."""
        if not questions:
            return [self.tower.compute_pooled_output(activations, self.layer)]
        output = self.forward_from_layer(activations)
        prompted = [replace(each, prompt=self.vlm.question_prefix + each.prompt) for each in questions]
        return [output.pooled, *scoring.compute_word_log_probs(self.vlm, output.tokens, prompted)]


@torch.enable_grad()
def compute_gradient(objective: Callable[[Activations], Tensor], activations: Patches) -> Patches:
    """The gradient of the sum of `objective` with respect to one image's `activations`."""
    batch = activations.detach()[None].requires_grad_()
    return torch.autograd.grad(objective(batch).sum(), batch)[0][0]
