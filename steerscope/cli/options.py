"""The options that the command modules share, and the parsers of option values."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

from typer import BadParameter, Option

from steerscope.errors import InputError
from steerscope.lab import Lab
from steerscope.models.config import DTYPES, DeviceConfig
from steerscope.steering.edits import Clamp, Edit, Scale, Swap, edit_from_json

MODEL_HELP = "smolvlm, smolvlm2, paligemma, gemma3, llava, a Hub id or a directory"

AsJson = Annotated[bool, Option("--json", help="print the result as JSON")]
TrainImages = Annotated[
    tuple[str, ...], Option(metavar="SOURCE", help="what a new SAE is trained on; repeatable (default: COCO)")
]
Series = Annotated[int, Option(metavar="N", help="series of renders for each object")]


@dataclass(frozen=True)
class DeviceOptions:
    device: Annotated[str | None, Option(help="cpu, mps, cuda or cuda:N (default: the fastest)")] = None
    dtype: Annotated[str | None, Option(help=f"{', '.join(DTYPES)} (default: float32 if it fits)")] = None

    @property
    def device_config(self) -> DeviceConfig:
        return DeviceConfig(self.device, self.dtype)


@dataclass(frozen=True)
class BundleOptions(DeviceOptions):
    bundle: Annotated[
        str | None, Option(envvar="STEERSCOPE_BUNDLE", help="a directory or a Hub id (default: the model's)")
    ] = None
    model: Annotated[
        str | None, Option(envvar="STEERSCOPE_MODEL", help=f"{MODEL_HELP} (default: the bundle's)")
    ] = None
    layer: Annotated[int | None, Option(help="the tower layer (default: the bundle's)")] = None
    fingerprint: Annotated[str | None, Option(help="fail unless the bundle has this one")] = None

    def load_lab(self, train_images: Sequence[str] = ()) -> Lab:
        return Lab.load(
            self.bundle,
            model=self.model,
            layer=self.layer,
            train_images=train_images,
            device=self.device,
            dtype=self.dtype,
            fingerprint=self.fingerprint,
        )


def parse_layer(text: str) -> int | str:
    try:
        return text if text == "all" else int(text)
    except ValueError:
        raise BadParameter(f"'{text}' is neither a layer number nor 'all'.") from None


def create_list_parser[T](parse_item: Callable[[str], T], example: str) -> Callable[[str], list[T]]:
    def parse_list(text: str) -> list[T]:
        try:
            return list(map(parse_item, text.split(",")))
        except ValueError:
            raise BadParameter(f"'{text}' is not a list of {example}.") from None

    return parse_list


def parse_clamp(text: str) -> Clamp:
    return _parse_neuron_edit(
        Clamp, text, "NEURON=STRENGTH, as in 1298=1.0, or 1298=1.0@0,0,0.5,1 for the left half"
    )


def parse_scale(text: str) -> Scale:
    return _parse_neuron_edit(Scale, text, "NEURON=FACTOR, as in 1298=-1")


def _parse_neuron_edit[T](create_edit: Callable[..., T], text: str, syntax: str) -> T:
    assignment, has_region, boxes = text.partition("@")
    neuron, has_value, value = assignment.partition("=")
    try:
        region = [list(map(float, box.split(","))) for box in boxes.split("+")] if has_region else None
        return create_edit(int(neuron), float(value) if has_value else None, region)
    except InputError as error:
        raise BadParameter(str(error)) from None
    except ValueError:
        raise BadParameter(f"'{text}' is not {syntax}.") from None


def parse_edits(text: str) -> list[Edit]:
    try:
        return list(map(edit_from_json, json.loads(text)))
    except InputError as error:
        raise BadParameter(str(error)) from None
    except (ValueError, TypeError):
        raise BadParameter(f"{text!r:.80} is not a JSON list of edits, as `--json` prints it.") from None


def parse_swap(text: str) -> Swap:
    attribute, _, target = text.partition("=")
    if not target:
        raise BadParameter(f"'{text}' is not ATTRIBUTE=CLASS, as in size=large.")
    return Swap(attribute.strip(), target.strip())
