"""Steering without Steerscope: stock transformers in fp32, one tile, and inputs that are prepared once."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForImageTextToText, AutoProcessor

from steerscope.bundle.bundle import Bundle
from steerscope.images import read_image
from steerscope.inference.batching import MAX_THREADS
from steerscope.models.device import select_device
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS
from steerscope.steering.edits import Clamp, Edit, Swap

BatchEdits = Sequence[Edit | None]  # one for each row; None leaves the row unedited


class HookBaseline:
    name = "A hook"

    def __init__(self, bundle: Bundle, device: torch.device | None = None) -> None:
        directory, self.bundle = bundle.manifest.checkpoint.download_files(), bundle
        self.device = device or select_device()
        self.sae = bundle.sae.to(self.device)
        self.model: Any = AutoModelForImageTextToText.from_pretrained(directory, dtype=torch.float32)
        self.model.to(self.device)
        self.processor = AutoProcessor.from_pretrained(directory)
        self.block = self.model.get_encoder("image").encoder.layers[bundle.manifest.layer - 1]

    def set_image(self, path: Path) -> None:
        self.inputs = self.load_inputs(path)

    def load_inputs(self, path: Path) -> dict[str, Tensor]:
        prompt = self.bundle.manifest.prompt
        text, options = f"<image>{prompt}", {}
        if self.processor.chat_template:
            chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}]
            text = self.processor.apply_chat_template(chat, add_generation_prompt=True)
            options = {"do_image_splitting": False}
        inputs = self.processor(text=text, images=[read_image(path)], return_tensors="pt", **options)
        return {name: value.to(self.device) for name, value in inputs.items() if name != "labels"}

    @torch.inference_mode()
    def caption_images(self, paths: Sequence[Path], clamps: Sequence[Clamp | None]) -> list[list[str]]:
        """For each of `clamps`, the captions of one batch. It prepares the images once, in threads."""
        with ThreadPoolExecutor(min(MAX_THREADS, torch.get_num_threads())) as executor:
            rows = list(executor.map(self.load_inputs, paths))
        self.inputs = {name: torch.cat([row[name] for row in rows]) for name in rows[0]}

        def generate_batch(clamp: Clamp | None) -> list[str]:
            def clamp_patches(_: Any, __: Any, hidden: Tensor) -> Tensor:
                self.apply_edits(patches := hidden.flatten(0, 1)[None], [clamp])
                return patches.view(hidden.shape)

            with self.block.register_forward_hook(clamp_patches):
                ids = self.model.generate(
                    **self.inputs, do_sample=False, max_new_tokens=DEFAULT_MAX_NEW_TOKENS
                )
            return self.decode_captions(ids)

        return list(map(generate_batch, clamps))

    def generate_captions(self, edits: BatchEdits, max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS) -> list[str]:
        return self.decode_captions(self.generate_tokens(edits, max_new_tokens=max_new_tokens))

    def decode_captions(self, ids: Tensor) -> list[str]:
        answer_ids = ids[:, self.inputs["input_ids"].shape[1] :]
        return [text.strip() for text in self.processor.batch_decode(answer_ids, skip_special_tokens=True)]

    @torch.inference_mode()
    def generate_tokens(self, edits: BatchEdits, **options: Any) -> Any:
        with self.block.register_forward_hook(lambda _, __, hidden: self.apply_edits(hidden, edits)):
            return self.model.generate(**self.repeat_inputs(len(edits)), do_sample=False, **options)

    def repeat_inputs(self, row_count: int) -> dict[str, Tensor]:
        return {name: torch.cat([value] * row_count) for name, value in self.inputs.items()}

    def apply_edits(self, hidden: Tensor, edits: BatchEdits) -> None:
        """Edit `hidden` in place. Its rows must be equal."""
        autoencoder = self.sae.autoencoder
        if any(isinstance(edit, Clamp) for edit in edits):
            assert autoencoder.k
            pre_activations = torch.addmm(autoencoder.encoder_bias, hidden[0], autoencoder.encoder.T)
            top = pre_activations.topk(autoencoder.k, sorted=False)
            inlier_mask = self.sae.norms.compute_inlier_mask(hidden[0])
        for row, edit in zip(hidden, edits, strict=True):
            if isinstance(edit, Clamp):
                assert edit.strength is not None
                current = (top.values.relu() * (top.indices == edit.neuron)).sum(1)
                target = edit.strength * self.sae.scale[edit.neuron]
                row += ((target - current) * inlier_mask).outer(autoencoder.decoder[edit.neuron])
            elif isinstance(edit, Swap):
                basis, target = map(row.new_tensor, self.bundle.attributes[edit.attribute].resolve_swap(edit))
                row += (target - row) @ basis.T @ basis


class NNsightBaseline(HookBaseline):
    name = "nnsight"

    def __init__(self, bundle: Bundle) -> None:
        from nnsight import TransformersModel  # late, since it patches torch

        super().__init__(bundle)
        self.traced = TransformersModel(self.model, task="image-text-to-text", processor=self.processor)
        self.block_path = next(name for name, module in self.model.named_modules() if module is self.block)

    @torch.inference_mode()
    def generate_tokens(self, edits: BatchEdits, **options: Any) -> Any:
        with self.traced.generate(**self.repeat_inputs(len(edits)), do_sample=False, **options) as tracer:
            self.apply_edits(self.traced.get(self.block_path).output, edits)
            ids = tracer.result.save()
        return ids
