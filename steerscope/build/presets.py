"""The presets on the dashboard's first screen, stored as the bundle's `examples`.

Additions, removals and the wall are selected because they show their effect, so they show what is
possible and not a success rate. The other swaps are included whatever their result.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from heapq import nlargest
from itertools import islice
from typing import Any

import numpy as np
from tqdm import tqdm

from steerscope.bundle.gallery import GalleryImage
from steerscope.errors import InputError
from steerscope.inference import readouts
from steerscope.inference.cached_runner import CachedRunner
from steerscope.inference.edit_search import stream_addition, stream_removal
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS
from steerscope.results import Neuron, result_to_json
from steerscope.steering.edits import Edit, Swap, edit_to_json
from steerscope.steering.render import COLORS, HELD_OUT_OBJECTS
from steerscope.steering.search.goal import SearchStep
from steerscope.steering.search.removal import compute_kept_fraction
from steerscope.text import contains_phrase, get_word_keys, singularize_word

type Preset = dict[str, Any]

MAX_SUBJECTS = 5
ADDITION_COUNT = 3
COLOR_WORDS = {*COLORS, "black", "white", "brown", "gray", "grey", "pink"}  # the swaps cover color
MAX_PRESET_CAPTIONS = MAX_SUBJECTS * 40
WALL_TARGETS = ("red", "blue")  # the colors on which the aligned basis is evaluated
MAX_WALL_CANDIDATES = 12


def find_presets(runner: CachedRunner) -> list[Preset]:
    """Additions, one removal, the wall and the swaps for the bundle of `runner`, each with its result."""
    swaps = [_run_preset(runner, *swap) for swap in _iterate_swaps(runner)]
    subjects = _select_subjects(runner)
    # Each subject is added to the previous subject's image.
    pairs = zip(subjects, np.roll(list(subjects.values()), 1).tolist(), strict=True)
    additions = _iterate_searches(runner, "add", stream_addition, pairs)
    removals = _iterate_searches(runner, "remove", stream_removal, subjects.items())
    # A preset is clearest if the tower agrees with the caption, and the rest of the image stays in place.
    best_additions = nlargest(ADDITION_COUNT, additions, key=_score_addition)
    best_removals = nlargest(
        1, removals, key=lambda it: _compute_probe_change(it) * _compute_kept_fraction(it)
    )
    return [*best_additions, *best_removals, *find_wall_presets(runner), *swaps]


def find_wall_presets(runner: CachedRunner) -> list[Preset]:
    """Two presets on one image, or none if no candidate shows the effect.

    In the first, the PCA swap moves the color probe while the caption keeps its color. In the second, the
    aligned swap moves both.
    """
    attribute = runner.bundle.attributes.get("color")
    if attribute is None or "aligned" not in attribute.bases:
        return []
    for index, source, target in _rank_wall_candidates(runner):
        presets: list[Preset] = []
        for name, expected_word in (("pca", source), ("aligned", target)):
            swap = Swap("color", target, attribute.bases[name].rank, name)
            preset = _run_preset(runner, f"Swap {source} to {target}", index, [swap])
            steered = preset["result"]["steered"]
            scores = steered["probe"]["color"]
            words = [word for word in (source, target) if contains_phrase(steered["caption"], word)]
            if (
                "color" in steered["unlike"]
                or max(scores, key=scores.get) != target
                or words != [expected_word]
            ):
                break
            presets.append(preset | {"wall": {"step": len(presets) + 1, "source": source, "target": target}})
        else:
            return presets
    return []


def create_swap_presets(runner: CachedRunner) -> list[Preset]:
    """The presets that need no captions. The dashboard computes their results."""
    return [_create_preset(*swap) for swap in _iterate_swaps(runner)]


def is_photograph(image: GalleryImage) -> bool:
    """An image without a credited kind counts as one."""
    return image.credit.kind in ("photograph", "")


def _create_preset(title: str, image_index: int, edits: Sequence[Edit]) -> Preset:
    return {"title": title, "image": image_index, "edits": list(map(edit_to_json, edits)), "result": None}


def _run_preset(
    runner: CachedRunner, title: str, image_index: int, edits: Sequence[Edit], words: Sequence[str] = ()
) -> Preset:
    image, prompt = runner.bundle.gallery[image_index], runner.bundle.manifest.prompt
    *_, result = readouts.stream_comparison(runner, image, edits, prompt, DEFAULT_MAX_NEW_TOKENS)
    concepts = readouts.compare_concepts(
        runner, image, edits, words, [result.unedited.caption, result.steered.caption]
    )
    return _create_preset(title, image_index, edits) | {
        "result": result_to_json(result),
        "concepts": concepts,
    }


def _select_subjects(runner: CachedRunner) -> dict[str, int]:
    """Names of neurons that steer, each with a top image whose caption has it; the best scored first."""
    subjects: dict[str, int] = {}
    names = runner.bundle.names

    def get_sort_key(neuron: Neuron) -> tuple[bool, float]:
        return names.get_inserted_word(neuron.id) != neuron.name, -(neuron.name_score or 0)

    for neuron in sorted(runner.index.list_named_neurons(), key=get_sort_key):
        index = int(runner.index.get_gallery_activations(neuron.id).argmax())
        image, name = runner.bundle.gallery[index], neuron.name or ""
        caption = image.caption or ""
        is_usable = caption.endswith(".") and is_photograph(image) and index not in subjects.values()
        if is_usable and name not in COLOR_WORDS and contains_phrase(caption, name):
            subjects.setdefault(name, index)
    return dict(islice(subjects.items(), MAX_SUBJECTS))


def _iterate_searches(
    runner: CachedRunner,
    verb: str,
    search: Callable[..., Iterator[SearchStep]],
    goals: Iterable[tuple[str, int]],
) -> Iterator[Preset]:
    """A preset for each word and image index in `goals` whose search gives a complete caption."""
    for word, index in tqdm(list(goals), "Finding presets", unit="search"):
        with suppress(InputError):  # no edit was found
            *_, step = search(runner, runner.bundle.gallery[index], word, (), runner.bundle.manifest.prompt)
            preset = _run_preset(runner, f"{verb.title()} “{word}”", index, step.edits, [word])
            if preset["result"]["steered"]["complete"]:
                yield preset | {"goal": {"verb": verb, "word": word}}


def _compute_probe_change(preset: Preset) -> float:
    rows = (row for row in preset["concepts"] or () if row["is_target"] and row["before"] is not None)
    return sum(abs(row["after"] - row["before"]) for row in rows)


def _score_addition(preset: Preset) -> float:
    """The probe's change for the added word, plus the largest probability that another word keeps."""
    rows = (row for row in preset["concepts"] or () if not row["is_target"])
    kept_probability = max((min(row["before"], row["after"]) for row in rows), default=0.0)
    return _compute_probe_change(preset) + float(kept_probability)


def _compute_kept_fraction(preset: Preset) -> float:
    before, after = (preset["result"][side]["caption"] for side in ("unedited", "steered"))
    return compute_kept_fraction(before, after, [preset["goal"]["word"]])


def _rank_wall_candidates(runner: CachedRunner) -> list[tuple[int, str, str]]:
    """A held-out render's index, its caption's color, and a target that the probe reads after a PCA swap.

    The largest lead of the target's score comes first. A reading outside the probe's domain does not count.
    """
    attribute = runner.bundle.attributes["color"]
    leads: dict[tuple[int, str, str], float] = {}
    for index, image in enumerate(runner.bundle.gallery):
        colors = [color for color in COLORS if contains_phrase(image.caption or "", color)]
        if image.credit.kind != "render" or not _find_held_out_objects(image.name) or len(colors) != 1:
            continue
        for target in WALL_TARGETS:
            if target not in colors and target in attribute.bases["aligned"].targets:
                edits = [Swap("color", target, attribute.spectrum.kstar)]
                scores, unlike = readouts.probe_image(runner, image, edits)
                lead = scores["color"].pop(target) - max(scores["color"].values())
                if lead > 0 and "color" not in unlike:
                    leads[index, colors[0], target] = lead
    return nlargest(MAX_WALL_CANDIDATES, leads, key=leads.__getitem__)


def _iterate_swaps(runner: CachedRunner) -> Iterator[tuple[str, int, list[Edit]]]:
    """A swap at k* for each attribute, on the held-out render with the lowest probe score for the target."""
    gallery, attributes = runner.bundle.gallery, runner.bundle.attributes
    renders = {
        index: objects
        for index, image in enumerate(gallery)
        if image.credit.kind == "render" and (objects := _find_held_out_objects(image.name))
    }
    recognized = [
        index for index in renders if renders[index] & _find_held_out_objects(gallery[index].caption)
    ]
    outputs = {
        index: readouts.run_variants(runner, gallery[index], [()])[0] for index in recognized or renders
    }
    for name, target in (("color", "blue"), ("size", "large"), ("orientation", "back")):
        if outputs and (attribute := attributes.get(name)):
            column = attribute.classes.index(target)
            scores = {
                index: attribute.probe.compute_scores(it.pooled)[0, column] for index, it in outputs.items()
            }
            yield (
                f"Swap {name} to {target}",
                min(scores, key=scores.__getitem__),
                [Swap(name, target, attribute.spectrum.kstar)],
            )


def _find_held_out_objects(text: str | None) -> set[str]:
    return get_word_keys(text or "") & set(map(singularize_word, HELD_OUT_OBJECTS))
