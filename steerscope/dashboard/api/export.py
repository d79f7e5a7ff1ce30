"""Reproducing a result: from a link, or with Python code and a command."""

import json
import shlex

from steerscope.bundle.resolution import get_bundle_name
from steerscope.dashboard.actions import Action
from steerscope.dashboard.api.schemas import LinkRequest, SteeringRequest
from steerscope.dashboard.api.serialization import Json
from steerscope.errors import InputError
from steerscope.lab import Lab
from steerscope.steering.edits import Clamp, Edit, Scale, Swap, edit_to_json


def restore_link(lab: Lab, request: LinkRequest) -> Json:
    """A link's validated edits and prompt, with their defaults filled in."""
    action = _create_action(lab, request)
    if request.neuron is not None:
        lab.index.validate_id(request.neuron)
    return {"edits": list(map(edit_to_json, action.edits)), "prompt": action.prompt}


def export_request(lab: Lab, request: SteeringRequest) -> Json:
    """The metadata, the Python code and the command that reproduce `request`."""
    action, manifest = _create_action(lab, request), lab.bundle.manifest
    bundle_name = get_bundle_name(lab.bundle)
    return {
        "about": {
            "model": manifest.model,
            "revision": manifest.revision,
            "layer": manifest.layer,
            "bundle": bundle_name,
            "fingerprint": lab.bundle.fingerprint,
            "image": {"gallery": action.gallery_index, "file": action.image_path.name},
            "prompt": action.prompt,
            "edits": list(map(edit_to_json, action.edits)),
        },
        "python": _format_python(action, bundle_name, lab.bundle.fingerprint),
        "command": _format_command(action, bundle_name, lab.bundle.fingerprint),
    }


def _create_action(lab: Lab, request: SteeringRequest) -> Action:
    for index, edit in enumerate(request.edits):
        if index and isinstance(edit, Swap):
            raise InputError(f"edits may have one swap, ahead of any clamp, got a swap at index {index}.")
    return Action.from_request(lab, request)


def _format_python(action: Action, bundle_name: str | None, fingerprint: str) -> str:
    index = action.gallery_index
    image = repr(action.image_path.name) if index is None else f"lab.gallery[{index}]"
    edits = "".join(f"\n    {_format_constructor(edit)}," for edit in action.edits)
    return "\n".join(
        [
            "from steerscope import Clamp, Lab, Scale, Swap\n",
            f"lab = Lab.load({f'{bundle_name!r}, ' if bundle_name else ''}fingerprint={fingerprint!r})",
            f"image = {image}",
            f"edits = [{edits}\n]" if edits else "edits = []",
            f"print(lab.caption(image, edits, {action.prompt!r}))",
            "print(lab.probe(image, edits))",
        ]
    )


def _format_constructor(edit: Edit) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in edit_to_json(edit).items())
    return f"{type(edit).__name__}({arguments})"


def _format_command(action: Action, bundle_name: str | None, fingerprint: str) -> str:
    """Each value is joined to its option, so that one that starts with a dash is not parsed as an option."""
    index = action.gallery_index
    arguments = [f"./{action.image_path.name}" if index is None else f"--gallery={index}"]
    arguments += [f"--bundle={bundle_name}"] if bundle_name else []
    arguments.append(f"--fingerprint={fingerprint}")
    # The options apply by their kind, so only `--edits` keeps the order of clamps and scales.
    if has_scale := any(isinstance(edit, Scale) for edit in action.edits):
        arguments.append(f"--edits={json.dumps(list(map(edit_to_json, action.edits)))}")
    for edit in () if has_scale else action.edits:
        match edit:
            case Clamp(neuron, strength, region):
                boxes = "+".join(",".join(map(str, box)) for box in region or ())
                arguments.append(f"--clamp={neuron}={strength}" + (boxes and f"@{boxes}"))
            case Swap(attribute, target, rank, basis):
                arguments += [f"--swap={attribute}={target}", f"--basis={basis}"]
                arguments += [] if rank is None else [f"--rank={rank}"]
    return shlex.join(["steerscope", "caption", *arguments, f"--prompt={action.prompt}", "--json"])
