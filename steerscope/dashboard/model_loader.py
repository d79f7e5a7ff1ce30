"""Loading the model, and the status that the page displays meanwhile."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from threading import Thread

from gradio.utils import is_zero_gpu_space

from steerscope.dashboard import zerogpu
from steerscope.dashboard.actions import Action, run_action
from steerscope.dashboard.api.errors import format_error_message
from steerscope.dashboard.api.serialization import Json
from steerscope.lab import Lab

logger = logging.getLogger(__name__)


class ModelLoader:
    def __init__(self, lab: Lab) -> None:
        self._lab, self._model_name = lab, lab.bundle.manifest.model.rsplit("/", 1)[-1]
        self.status: Json = {"state": "waiting", "message": f"Downloading {self._model_name}"}
        self.run_action: Callable[[Action], Iterator[Json]] = partial(run_action, lab)

    def start_loading(self, on_loaded: Callable[[], None]) -> None:
        """Load the model in a background thread, which then calls `on_loaded`.

        ZeroGPU packs the weights at launch, so there it loads now, and no background work gets a GPU.
        """
        if is_zero_gpu_space():
            self.run_action = zerogpu.wrap_action(self._lab)
            self.status = {"state": "ready", "message": "Ready on ZeroGPU"}
        else:
            Thread(target=self._load_model, args=[on_loaded], daemon=True).start()

    def _load_model(self, on_loaded: Callable[[], None]) -> None:
        try:
            self._lab.bundle.manifest.checkpoint.download_files()
            self.status = {"state": "waiting", "message": f"Loading {self._model_name}"}
            model = self._lab.runner.model  # first, since it imports torch under the runner's lock
            from steerscope.models.cpu.layers import pack_layers

            pack_layers(model.model)  # or the user's second image would wait for it
            self.status = {"state": "ready", "message": f"Ready on {model.device.type.upper()}"}
        except Exception as error:
            self.status = {"state": "failed", "message": format_error_message(error)}
            logger.error("The model did not load. %s", self.status["message"])
        else:
            on_loaded()
