"""The aligned swaps on images that our renderer did not draw. It needs `povray`.

python -m benchmarks.transfer TURNTABLE [BUNDLE]. TURNTABLE holds ETH-80's side ring as cow1-045.webp.
"""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from steerscope.build.first_run import open_bundle
from steerscope.cli.formatting import format_estimate
from steerscope.images import read_image
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY
from steerscope.steering.attributes.attribute import Attribute
from steerscope.steering.attributes.dataset import AttributeDataset
from steerscope.steering.attributes.labels import create_categorical_labels
from steerscope.steering.edits import Swap
from steerscope.steering.evaluation.basis_evaluation import create_evaluator, estimate_caption_flip_rates
from steerscope.steering.evaluation.metrics import EditEvaluator, list_object_names
from steerscope.steering.interventions import SubspaceIntervention
from steerscope.study.inputs import open_output_store

Row = tuple[Path, str, str]  # an image, its class and its object

SHAPES = {
    "mug": "difference{cylinder{0,y*1.3,.6} cylinder{y*.1,y*2,.52}} "
    "torus{.35,.08 rotate x*90 translate<.7,.65,0>}",
    "bottle": "cylinder{0,y*1.1,.35} cone{y*1.1,.35,y*1.5,.13} cylinder{y*1.5,y*1.9,.13}",
    "table": "box{<-.9,.8,-.6>,<.9,.92,.6>} #for(I,0,3) cylinder{0,y*.8,.07 "
    "translate<mod(I,2)*1.5-.75,0,div(I,2)-.5>} #end",
    "umbrella": "intersection{sphere{0,1} plane{-y,-.4} translate y*.8} cylinder{0,y*1.9,.03}",
    "dumbbell": "cylinder{<-.9,.4,0>,<.9,.4,0>,.1} sphere{<-.7,.4,0>,.4} sphere{<.7,.4,0>,.4}",
    "vase": "sor{6,<.1,-.1>,<.3,0>,<.6,.6>,<.2,1.3>,<.4,1.7>,<.6,1.9> open}",
    "ball": "sphere{y*.8,.8}",
    "hat": "cylinder{0,y*.06,1} cylinder{0,y*1.1,.55}",
}
FLOORS = ("checker rgb .75 rgb .5", "wood color_map{[0 rgb<.7,.55,.35>][1 rgb<.5,.35,.2>]} scale .4")
PIGMENTS = {"red": "<.8,.05,.05>", "blue": "<.05,.15,.8>"}
SCALES = {"small": 1 / 3, "large": 1.0}
# The gallery images in whose caption the color describes the subject.
GALLERY_IMAGES = {
    "red": "ant-1 crab egeskov-castle flowers ice-resurfacer multimeter-1 "
    "pliers-1 pliers-3 spray-bottle umbrella",
    "blue": "angelfish bicycle blue-car komodo-dragon neptune side-cutters-1 toy-brick uranus",
}


def render_povray(directory: Path, shape: str, floor: int, size: str, color: str) -> Path:
    path, scale = directory / f"{shape}-{floor}-{size}-{color}.png", SCALES[size]
    path.with_suffix(".pov").write_text(
        "#version 3.7; global_settings{assumed_gamma 1} background{rgb .8}\n"
        f"camera{{location<0,{1.6 + floor},-4> look_at y*{0.85 * scale} right x angle 36}}\n"
        f"light_source{{<{6 * floor - 3},6,-5> rgb 1.1}} plane{{y,0 pigment{{{FLOORS[floor]}}}}}\n"
        f"union{{{SHAPES[shape]} pigment{{rgb{PIGMENTS[color]}}} finish{{phong .6 ambient .2}} "
        f"rotate y*{25 - 50 * floor} scale {scale}}}"
    )
    command = ["povray", f"{path.stem}.pov", "+W384", "+H384", "+A", "-D"]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return path


def pad_image(directory: Path, image_path: Path, size: str) -> Path:
    """Repeat the edges of the image, so that its subject has the scale of `size`."""
    pixels = np.asarray(read_image(image_path))
    margin = round(len(pixels) * (1 / SCALES[size] - 1) / 2)
    path = directory / f"{image_path.stem}-{size}.png"
    Image.fromarray(np.pad(pixels, [(margin, margin), (margin, margin), (0, 0)], "edge")).save(path)
    return path


def iterate_image_sets(directory: Path, turntable: Path) -> Iterator[tuple[str, str, list[Row]]]:
    """Each set's title, attribute and rows."""
    scenes = list(product(SHAPES, range(len(FLOORS))))
    rows = [
        (render_povray(directory, shape, floor, size, "red"), size, shape)
        for size, (shape, floor) in product(SCALES, scenes)
    ]
    yield "POV-Ray", "size", rows
    rows = [
        (render_povray(directory, shape, floor, "large", color), color, shape)
        for color, (shape, floor) in product(PIGMENTS, scenes)
    ]
    yield "POV-Ray", "color", rows
    objects = [f"{category}{number}" for category in ("cow", "dog") for number in range(1, 8)]
    rows = [
        (pad_image(directory, turntable / f"{name}-045.webp", size), size, name)
        for size, name in product(SCALES, objects)
    ]
    yield "photographs", "size", rows
    rows = [
        (DEFAULT_BUNDLE_DIRECTORY / f"gallery/{name}.webp", color, name)
        for color, names in GALLERY_IMAGES.items()
        for name in names.split()
    ]
    yield "photographs", "color", rows


def create_dataset(attribute: str, rows: Sequence[Row]) -> AttributeDataset:
    images, classes, objects = zip(*rows, strict=True)
    labels = create_categorical_labels(classes, list(dict.fromkeys(classes)))
    return AttributeDataset(attribute, images, labels, np.array(objects), np.ones(len(rows), bool))


def print_report(title: str, attribute: Attribute, evaluator: EditEvaluator) -> None:
    swaps = [Swap(attribute.name, evaluator.classes[1], basis=basis) for basis in attribute.bases]
    interventions = [SubspaceIntervention(*attribute.resolve_swap(swap)) for swap in swaps]
    outputs = evaluator.get_edited_outputs(lambda _: interventions, title)
    own_class = SubspaceIntervention(
        *attribute.resolve_swap(Swap(attribute.name, evaluator.classes[0], basis="aligned"))
    )
    control = evaluator.get_edited_outputs(lambda _: [own_class], title)[0]
    flip_rates = estimate_caption_flip_rates(attribute, evaluator, lambda _: interventions)
    words_auc, tower_auc = map(evaluator.compute_auc, (evaluator.read_words, evaluator.read_tower))
    print(title, *evaluator.classes, f"AUC: words {words_auc:.2f}, tower {tower_auc:.2f}")
    print("  aligned, to its own class: words", format_estimate(evaluator.score_edit(control).words))
    for index, basis in enumerate(attribute.bases):
        metrics = vars(evaluator.score_edit(outputs[index])) | {"captions": flip_rates[index]}
        cells = [
            f"{name} {format_estimate(value)} n={value['n']};" for name, value in metrics.items() if value
        ]
        print(" ", basis, *cells, flush=True)


def main(turntable: str, bundle_name: str | None = None) -> None:
    bundle = open_bundle(bundle_name)
    store, layer = open_output_store(bundle.manifest.checkpoint), bundle.manifest.layer
    with TemporaryDirectory() as directory:
        for title, name, rows in iterate_image_sets(Path(directory), Path(turntable)):
            dataset, attribute = create_dataset(name, rows), bundle.attributes[name]
            classes, object_names = dataset.choose_class_pair(), list_object_names(dataset)
            evaluator = create_evaluator(store, layer, attribute, dataset, classes, object_names, len(rows))
            print_report(title, attribute, evaluator)
            print_report(title, attribute, evaluator.reverse_direction())


if __name__ == "__main__":
    main(*sys.argv[1:])
