"""Generates a gallery's missing captions in the background, while no client needs the model."""

import logging
import time
from collections.abc import Iterator
from threading import Lock

from steerscope.errors import InputError
from steerscope.images import read_image
from steerscope.lab import Lab
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS
from steerscope.paths import is_on_space

RESUME_DELAY_SECONDS = 3

logger = logging.getLogger(__name__)


class CaptionWorker:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self.captions: list[tuple[int, str]] = []  # (gallery index, caption), in order
        # A Space would lose the captions at each restart, and on ZeroGPU only a client's request gets a GPU.
        gallery = [] if is_on_space() else lab.gallery
        self.missing_indices = [index for index, image in enumerate(gallery) if image.caption is None]
        self._request_lock = Lock()
        self._resume_time = 0.0

    def pause_during[T](self, updates: Iterator[T]) -> Iterator[T]:
        """Yield `updates` with the worker paused. A yield may never return, so none holds the lock."""
        while True:
            with self._request_lock:
                update = next(updates, None)
                self._resume_time = time.monotonic() + RESUME_DELAY_SECONDS
            if update is None:
                return
            yield update

    def _wait_until_idle(self) -> None:
        while self._request_lock.locked() or time.monotonic() < self._resume_time:
            time.sleep(0.1)

    def generate_missing_captions(self) -> None:
        from steerscope.models.generation import stream_captions  # imports torch

        lab, runner = self._lab, self._lab.runner.uncached  # the caches are for clients' images
        for index in list(self.missing_indices):
            self._wait_until_idle()
            try:
                image = read_image(lab.gallery[index])
            except InputError as error:
                logger.warning("Skipping the caption of gallery image %d: %s", index, error)
                self.missing_indices.remove(index)
                continue
            tokens = runner.compute_tokens([runner.compute_activations(image)])
            for (caption,) in stream_captions(runner.vlm, tokens, lab.prompt, DEFAULT_MAX_NEW_TOKENS):
                text = caption.text
                self._wait_until_idle()
            try:
                lab.runner.add_gallery_caption(index, text)
            except OSError as error:
                logger.warning("The caption of gallery image %d could not be saved: %s", index, error)
            self.captions.append((index, text))
