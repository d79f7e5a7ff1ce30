"""The model and cache that every stage of a build uses."""

from dataclasses import dataclass

from steerscope.disk_cache import DiskCache
from steerscope.distributed import ProcessGroup
from steerscope.models.checkpoint import Checkpoint
from steerscope.models.config import DeviceConfig
from steerscope.models.loading import load_vlm
from steerscope.models.vlm import VLM
from steerscope.sae.calibration import CalibratedSAE
from steerscope.steering.output_store import OutputStore
from steerscope.steering.runner import ModelRunner


@dataclass(frozen=True)
class BuildContext:
    model: VLM
    checkpoint: Checkpoint
    layer: int
    cache: DiskCache

    @classmethod
    def load_model(
        cls,
        checkpoint: Checkpoint,
        layer: int,
        config: DeviceConfig,
        process_group: ProcessGroup | None = None,
    ) -> "BuildContext":
        """Load `checkpoint` on the device of `config`, with the cache of `process_group` for `layer`."""
        model = load_vlm(checkpoint, config)
        model.check_layer(layer)
        cache = DiskCache.for_model(checkpoint.revision, model.dtype, layer, process_group)
        return cls(model, checkpoint, layer, cache)

    def create_runner(self, sae: CalibratedSAE | None = None) -> ModelRunner:
        return ModelRunner(self.model, self.layer, sae)

    @property
    def output_store(self) -> OutputStore:
        """Its cache covers every layer, and the `kstar` and `sweep` commands use it too."""
        cache = DiskCache.for_model(
            self.checkpoint.revision, self.model.dtype, None, self.cache.process_group
        )
        return OutputStore(self.model, cache)
