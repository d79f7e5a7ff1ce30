"""The one endpoint that runs the model, through Gradio's queue, with its status and its cancellation."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from cachetools import LRUCache
from pydantic import TypeAdapter

from steerscope.allocator import trim_heap
from steerscope.dashboard.actions import Action
from steerscope.dashboard.api.errors import format_error_message
from steerscope.dashboard.api.schemas import Offset, RequestEnvelope, RequestId, SteeringRequest, parse_body
from steerscope.dashboard.api.serialization import Json
from steerscope.dashboard.caption_worker import CaptionWorker
from steerscope.dashboard.model_loader import ModelLoader
from steerscope.errors import InputError
from steerscope.lab import Lab

if TYPE_CHECKING:  # it imports torch
    from steerscope.sae.patch_activations import PatchActivations

THROTTLE_SECONDS = 0.25  # between partial captions: the browser may use the same cores as the model
MAX_CACHED_IMAGES = 64  # at 0.5 MB each on the default model
MAX_CANCELLED_IDS = 256


class SteeringHandler:
    def __init__(self, lab: Lab) -> None:
        self._lab, self._loader, self._caption_worker = lab, ModelLoader(lab), CaptionWorker(lab)
        self._cache_lock = Lock()
        self._cancelled_ids: LRUCache[str, bool] = LRUCache(MAX_CANCELLED_IDS)
        # A path is a sufficient key, since an upload's path contains a hash of its content.
        self._patch_activations: LRUCache[Path, PatchActivations] = LRUCache(MAX_CACHED_IMAGES)

    def start_loading(self) -> None:
        """Load the model, and then generate the gallery's missing captions."""
        self._loader.start_loading(on_loaded=self._caption_worker.generate_missing_captions)

    def get_status(self, caption_offset: Offset) -> Json:
        """The model's state, and the gallery captions generated after the first `caption_offset`."""
        captions = list(self._caption_worker.captions)
        return self._loader.status | {
            "captions": captions[caption_offset:],
            "uncaptioned": len(self._caption_worker.missing_indices) - len(captions),
        }

    def cancel_request(self, request_id: RequestId) -> Json:
        """Stop a stale request. `request_id` is random, so only the page that created it knows it."""
        with self._cache_lock:
            self._cancelled_ids[request_id] = True
        return {}

    def get_patch_activations(self, image_path: Path) -> "PatchActivations":
        """The activations that a recent request computed for `image_path`."""
        with self._cache_lock:
            activations = self._patch_activations.get(image_path)
        if activations is None:
            raise InputError(
                f"image {image_path.name!r} has no cached activations: press Ask to compute them."
            )
        return activations

    def stream_responses(self, body: object) -> Iterator[Json]:
        """Cumulative responses to `body`, a `SteeringRequest` in JSON with an `id`. The last is `done`."""
        response: Json = {"id": None}
        next_yield_time = 0.0
        try:
            response["id"] = parse_body(TypeAdapter(RequestEnvelope), body).id
            action = Action.from_request(self._lab, parse_body(TypeAdapter(SteeringRequest), body))
            with closing(self._generate_updates(action)) as generator:  # closing it releases the GPU
                updates = self._caption_worker.pause_during(generator)
                while not self._is_cancelled(response["id"]) and (update := next(updates, None)):
                    response = response | update
                    if update.keys() != {"result"}:
                        yield response
                    elif time.monotonic() >= next_yield_time:
                        next_yield_time = time.monotonic() + THROTTLE_SECONDS
                        yield response
        except Exception as error:
            response = response | {"error": format_error_message(error)}
        yield response | {"done": True}

    def _is_cancelled(self, request_id: str | None) -> bool:
        with self._cache_lock:
            return request_id in self._cancelled_ids

    def _generate_updates(self, action: Action) -> Generator[Json, None, None]:
        try:
            for update in self._loader.run_action(action):
                if "patch_activations" in update:
                    with self._cache_lock:
                        self._patch_activations[action.image_path] = update.pop("patch_activations")
                yield update
        finally:
            trim_heap()  # the model's buffers fragment it, also in a cancelled request
