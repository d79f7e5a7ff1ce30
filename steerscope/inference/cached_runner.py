"""A bundle's runner behind LRU caches, so that no stage runs twice for one image, edit list and prompt."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from threading import Lock
from typing import TYPE_CHECKING, Any
from uuid import UUID

import numpy as np
from cachetools import LRUCache
from jaxtyping import Float

from steerscope.bundle.bundle import Bundle
from steerscope.bundle.neuron_index import NeuronIndex
from steerscope.bundle.storage import save_caption
from steerscope.images import ImageLike, hash_content, read_image
from steerscope.models.config import AUTO_DEVICE, DeviceConfig
from steerscope.models.requests import Question
from steerscope.startup import defer_compiler_import
from steerscope.steering.edits import Edit

if TYPE_CHECKING:  # these import torch, which must wait until the model is needed
    from steerscope.models.generation import Caption
    from steerscope.models.vlm import VLM, ImageTokens
    from steerscope.steering.runner import EncodedImage, ModelRunner

MAX_CACHED_IMAGES = 32  # at 4 MB each on the default model
MAX_CACHED_RESULTS = 128  # the largest is an image's tokens: 2 MB on PaliGemma
MAX_DRAFTS = 8


@dataclass(frozen=True, eq=False)
class ImageOutput:
    """The tower's output for one image under one list of edits."""

    pooled: Float[np.ndarray, "1 width"]
    tokens: ImageTokens
    image_id: UUID


class CachedRunner:
    """Its methods take validated arguments. The model loads when it is first needed, unless it is given."""

    def __init__(self, bundle: Bundle, model: VLM | None = None, config: DeviceConfig = AUTO_DEVICE) -> None:
        self.bundle, self.index, self.device_config = bundle, NeuronIndex(bundle), config
        self._model = model
        self._runner: ModelRunner | None = None
        self._load_lock, self._cache_lock = Lock(), Lock()
        self._images: LRUCache[Hashable, EncodedImage] = LRUCache(MAX_CACHED_IMAGES)
        self._results: LRUCache[Hashable, Any] = LRUCache(MAX_CACHED_RESULTS)

    @property
    def uncached(self) -> ModelRunner:
        with self._load_lock:
            if self._runner is None:
                defer_compiler_import()
                from steerscope.models.loading import load_vlm
                from steerscope.steering.runner import ModelRunner

                bundle = self.bundle
                model = self._model or load_vlm(bundle.manifest.checkpoint, self.device_config)
                self._runner = ModelRunner(model, bundle.manifest.layer, bundle.sae, bundle.attributes)
            return self._runner

    @property
    def model(self) -> VLM:
        return self.uncached.vlm

    def add_gallery_caption(self, gallery_index: int, caption: str) -> None:
        """Give a gallery image the caption that its build left out, and store it."""
        gallery = list(self.bundle.gallery)
        gallery[gallery_index] = replace(gallery[gallery_index], caption=caption)
        self.bundle = replace(self.bundle, gallery=tuple(gallery))
        self.index = NeuronIndex(self.bundle)
        save_caption(self.bundle, gallery_index)

    def encode_image(self, image: ImageLike) -> EncodedImage:
        def encode_uncached() -> EncodedImage:
            decoded = read_image(image)  # first, so that a bad file is rejected before the model loads
            return self.uncached.encode_image(decoded)

        return self._get_or_compute(self._images, hash_content(image), encode_uncached)

    def run_edits(self, image: EncodedImage, edits: Iterable[Edit]) -> ImageOutput:
        edits, runner = tuple(edits), self.uncached

        def run_uncached() -> ImageOutput:
            output = runner.forward_from_layer(runner.apply_edits(image, edits)[None])
            return ImageOutput(output.pooled.numpy(), output.tokens, image.id)

        return self._get_or_compute(self._results, (image.id, edits), run_uncached)

    def compute_word_probabilities(self, output: ImageOutput, question: Question) -> list[float]:
        from steerscope.models.scoring import compute_word_log_probs

        return self._get_or_compute(
            self._results,
            (output, question),
            lambda: compute_word_log_probs(self.model, output.tokens, [question])[0][0].exp().tolist(),
        )

    def compute_log_odds(self, outputs: Sequence[ImageOutput], question: Question) -> list[float]:
        from steerscope.models.scoring import compute_log_odds

        return compute_log_odds(self.model, _concatenate_tokens(outputs), question).tolist()

    def stream_uncached_captions(
        self, outputs: Sequence[ImageOutput], prompt: str, max_new_tokens: int
    ) -> Iterator[list[Caption]]:
        """The captions after each token. The first image's latest captions serve as drafts."""
        from steerscope.models.generation import stream_captions

        self.model.check_text(prompt)  # now, and not when the iterator first advances
        with self._cache_lock:
            drafts = self._results.get((outputs[0].image_id, prompt), [])
        return stream_captions(self.model, _concatenate_tokens(outputs), prompt, max_new_tokens, drafts)

    def stream_captions(
        self, outputs: Sequence[ImageOutput], prompt: str, max_new_tokens: int
    ) -> Iterator[list[Caption]]:
        """The same, but a cached caption is complete from the first step. The others share one batch."""
        with self._cache_lock:
            captions: dict[ImageOutput, Any] = {
                output: self._results.get((output, prompt, max_new_tokens)) for output in outputs
            }
        missing = [output for output, caption in captions.items() if caption is None]
        for step in self.stream_uncached_captions(missing, prompt, max_new_tokens) if missing else [[]]:
            captions.update(zip(missing, step, strict=True))
            yield [captions[output] for output in outputs]
        with self._cache_lock:
            for output, caption in captions.items():
                self._results[output, prompt, max_new_tokens] = caption
                drafts = dict.fromkeys([caption.text, *self._results.get((output.image_id, prompt), [])])
                self._results[output.image_id, prompt] = list(drafts)[:MAX_DRAFTS]

    def generate_captions(
        self, outputs: Sequence[ImageOutput], prompt: str, max_new_tokens: int
    ) -> list[str]:
        *_, captions = self.stream_captions(outputs, prompt, max_new_tokens)
        return [caption.text for caption in captions]

    def _get_or_compute[T](self, cache: LRUCache[Hashable, T], key: Hashable, compute: Callable[[], T]) -> T:
        with self._cache_lock:
            value = cache.get(key)
        if value is None:
            value = compute()
            with self._cache_lock:
                cache[key] = value
        return value


def _concatenate_tokens(outputs: Sequence[ImageOutput]) -> ImageTokens:
    import torch

    return torch.cat([output.tokens for output in outputs])
