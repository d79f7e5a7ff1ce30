"""A study's images, prompts and model. The inputs are validated before the model loads."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from steerscope.build.config import DEFAULT_LAYER
from steerscope.disk_cache import DiskCache
from steerscope.errors import InputError
from steerscope.models.checkpoint import Checkpoint
from steerscope.models.config import AUTO_DEVICE, DeviceConfig
from steerscope.models.loading import load_tower
from steerscope.models.vision_tower import VisionTower
from steerscope.models.vlm import VLM
from steerscope.steering.attributes import synthetic
from steerscope.steering.attributes.attribute import Attribute
from steerscope.steering.attributes.dataset import AttributeDataset
from steerscope.steering.attributes.prompts import BUILTIN_PROMPTS, PromptTemplate, select_held_out_prompts
from steerscope.steering.output_store import OutputStore
from steerscope.study.label_files import read_dataset, read_prompts
from steerscope.validation import validate_integer

StrPath = str | PathLike[str]


@dataclass(frozen=True)
class StudyInputs:
    dataset: AttributeDataset
    test_dataset: AttributeDataset  # the held-out objects' images, which edits are evaluated on
    prompts: tuple[PromptTemplate, ...]
    built_in: bool

    @classmethod
    def from_arguments(
        cls,
        attribute: str,
        images: StrPath | None = None,
        labels: StrPath | None = None,
        kind: str | None = None,
        words: StrPath | None = None,
        series: int = synthetic.DEFAULT_SERIES_COUNT,
    ) -> "StudyInputs":
        """Create the built-in `attribute`, or read a custom one. `sweep` describes the arguments."""
        prompts: tuple[PromptTemplate, ...] = ()
        if images is not None and labels is not None:
            dataset = read_dataset(Path(images), Path(labels), attribute, kind)
            test_dataset = dataset.select_rows(dataset.held_out)
        elif (images, labels, kind) == (None, None, None):
            dataset = synthetic.create_dataset(attribute, validate_integer(series, "series", 1))
            test_dataset, prompts = synthetic.create_test_dataset(attribute), BUILTIN_PROMPTS[attribute]
        else:
            raise InputError("A custom attribute needs both `images` and `labels`.")
        if words is not None:
            prompts = read_prompts(Path(words), dataset.labels.classes)
        return cls(dataset, test_dataset, prompts, built_in=images is None)

    def with_stored_prompts(self, stored: Attribute | None) -> "StudyInputs":
        """If there are no prompts, take those of `stored`, provided that it has the same classes."""
        if not self.prompts and stored and stored.classes == self.dataset.labels.classes:
            return replace(self, prompts=stored.prompts)
        return self

    def choose_class_pair(self, source: str | None, target: str | None) -> tuple[str, str]:
        """`source` and `target`. If both are None, two classes that a held-out prompt has words for."""
        pair = self.dataset.choose_class_pair(source, target)
        held_out = [prompt for prompt in self.prompts if prompt.held_out]
        if source or target or not held_out or select_held_out_prompts(held_out, pair):
            return pair
        source, target, *_ = held_out[0].words
        return source, target


def open_output_store(checkpoint: Checkpoint, config: DeviceConfig = AUTO_DEVICE) -> OutputStore:
    tower = load_tower(checkpoint, config)
    return OutputStore(tower, DiskCache.for_model(checkpoint.revision, tower.dtype))


def resolve_layer(tower: VisionTower, layer: int | None) -> int:
    """`layer`, by default the penultimate one, or `DEFAULT_LAYER` in a VLM."""
    if layer is None:
        return max(1, min(tower.depth - 1, DEFAULT_LAYER if isinstance(tower, VLM) else tower.depth))
    tower.check_layer(validate_integer(layer, "layer"))
    return layer
