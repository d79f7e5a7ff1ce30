"""The settings of a build."""

from dataclasses import dataclass, field
from pathlib import Path

from steerscope.models.config import AUTO_DEVICE, DeviceConfig
from steerscope.sae.config import SAETrainingConfig
from steerscope.validation import validate_integer

DEFAULT_LAYER = 10
COCO = "lmms-lab/COCO-Caption2017:val"
MAX_STREAMED_IMAGES = 5000  # the default limit for a dataset, whose stream may be unbounded


@dataclass(frozen=True)
class BuildConfig:
    images: str  # the gallery's source: a directory, a local dataset or a Hub dataset
    output_directory: Path
    model: str = "smolvlm"
    layer: int = DEFAULT_LAYER
    train_images: tuple[str, ...] = ()  # the SAE's training sources; COCO if empty
    sae: str | None = None  # an SAE to use instead of training one: "default", a directory or a Hub id
    fine_tune_steps: int | None = None  # of the SAE's decoder on the captions, after training or loading it
    eval_images: str | None = None  # the source on which the SAE is evaluated
    max_images: int | None = None
    max_train_images: int | None = None  # per source
    series: int = 3  # render series per object and attribute
    captions: bool = True  # if False, the dashboard generates them later
    names: bool = False
    device_config: DeviceConfig = AUTO_DEVICE
    overwrite: bool = False  # discard the data in `output_directory` that does not apply to the new bundle
    training: SAETrainingConfig = field(default_factory=SAETrainingConfig)
    caption_column: str | None = None  # of `images`; None selects it by name
    attributes: bool = True  # if False, nothing is rendered; `steerscope attribute --builtin` adds them

    def __post_init__(self) -> None:
        for name in ("max_images", "max_train_images", "series", "fine_tune_steps"):
            if (value := getattr(self, name)) is not None:
                validate_integer(value, name, minimum=1)
