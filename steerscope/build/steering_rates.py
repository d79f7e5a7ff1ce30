"""The stage that measures how often a bundle's neurons steer the captions of held-out images."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from steerscope.bootstrap import Estimate, estimate_mean
from steerscope.build.activations import store_activations
from steerscope.build.context import BuildContext
from steerscope.build.sae_training import hash_sae
from steerscope.build.sources import Source
from steerscope.bundle.bundle import SAE_DIRECTORY
from steerscope.disk_cache import DiskCache, compute_cache_key
from steerscope.errors import InputError
from steerscope.images import hash_pixels
from steerscope.inference.cached_runner import CachedRunner
from steerscope.models.generation import generate_captions
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS
from steerscope.sae.autoencoder import Patches
from steerscope.steering.edits import Clamp, Edit
from steerscope.steering.labeling.metrics import randomize_edit, sample_pairs
from steerscope.steering.labeling.samples import CaptionedImage, is_inserted
from steerscope.steering.search import addition, removal
from steerscope.steering.search.goal import Goal
from steerscope.steering.search.subject import find_subjects

UNSEEN_PROMPT = "Describe this image in one sentence."  # no search uses it
CONTROL_FRACTION = 1 / 4  # of the additions, are searched again on random neurons
CAPTIONS_PER_CASE = 60  # the cost of one case of every rate

type Outcomes = dict[str, float]  # of one case, by the name of the rate


@dataclass(frozen=True)
class _Image(CaptionedImage):
    subject: str


def measure_rates(
    context: BuildContext, runner: CachedRunner, source: Source, case_count: int
) -> dict[str, Any]:
    """The rates of the names in `runner`, each over up to `case_count` cases on the images of `source`."""
    # Without a process group: the other processes have exited.
    context = BuildContext(context.model, context.checkpoint, context.layer, DiskCache(context.cache.root))
    index, cases = runner.index, _Cases(runner)
    settings = hash_sae(runner.bundle.directory / SAE_DIRECTORY), runner.bundle.manifest.prompt
    images, image_count = _find_images_with_subject(context, cases, source, case_count, settings)
    captions, results = [image.caption for image in images], dict[str, list[tuple[int, float]]]()

    def run_cases(stage: str, measure: Callable[..., Outcomes], arguments: Sequence[tuple[Any, ...]]) -> None:
        for image, *others in tqdm(arguments, stage, unit="case"):
            key = f"rates/{compute_cache_key(stage, settings, image, others)}"
            for name, value in context.cache.get_json(key, partial(measure, image, *others)).items():
                results.setdefault(name, []).append((images.index(image), value))

    names = sorted(set(runner.bundle.names.words.values()))
    additions = [
        (images[image_index], names[index_], _list_neurons(runner, names[index_]))
        for index_, image_index in sample_pairs(names, captions, case_count)
    ]
    run_cases("Adding", cases.measure_addition, additions)
    run_cases("Removing", cases.measure_removal, [(it, index.list_word_forms(it.subject)) for it in images])
    run_cases(
        "Adding with random neurons", cases.measure_control, additions[: round(CONTROL_FRACTION * case_count)]
    )
    steering = [
        (Clamp(id_, strength), runner.bundle.names.get_inserted_word(id_) or index[id_].name)
        for id_, strength in runner.bundle.names.strengths.items()
    ]
    clamps = [(clamp, word) for clamp, word in steering if word]
    pairs = sample_pairs([word for _, word in clamps], captions, case_count)
    run_cases("Clamping", cases.measure_clamp, [(images[image], *clamps[clamp]) for clamp, image in pairs])
    estimates = {name: _estimate_rate(outcomes) for name, outcomes in results.items()}
    return {"images": image_count, "images_with_subject": len(images), **estimates}


def _find_images_with_subject(
    context: BuildContext, cases: "_Cases", source: Source, count: int, settings: object
) -> tuple[list[_Image], int]:
    """Up to `count` of them, in the order of their hashes, and the number of images that were read."""
    hashes = sorted(set(map(hash_pixels, source.iterate_images("Hashing"))))
    images, read_count = list[_Image](), 0
    while len(images) < count and (batch := set(hashes[read_count : read_count + count - len(images)])):
        read_count += len(batch)
        decoded: Iterator[Image.Image] = source.iterate_images("Reading evaluation images")
        for shard in sorted(
            set(store_activations(context, (it for it in decoded if hash_pixels(it) in batch)))
        ):
            key = f"subjects/{compute_cache_key(settings, shard.name)}"
            caption, subject = context.cache.get_json(
                key, partial(cases.describe_image, CaptionedImage(shard, ""))
            )
            images += [_Image(shard, caption, subject)] if subject else []
    return images, read_count


def _list_neurons(runner: CachedRunner, word: str) -> list[int]:
    with suppress(InputError):  # none is clampable, which counts as a failure
        return runner.index.list_word_neurons(word)
    return []


def _estimate_rate(outcomes: Sequence[tuple[int, float]]) -> Estimate:
    image_indices, values = map(np.array, zip(*outcomes, strict=True))  # the bootstrap resamples images
    return estimate_mean(values.astype(float), image_indices)


class _Cases:
    """Each `measure` method runs one case. A search that finds no edit is a failure in its rates."""

    def __init__(self, runner: CachedRunner) -> None:
        self._runner, self._bundle, self._prompt = (
            runner.uncached,
            runner.bundle,
            runner.bundle.manifest.prompt,
        )
        self._unseen_prompt = runner.model.question_prefix + UNSEEN_PROMPT

    def describe_image(self, image: CaptionedImage) -> tuple[str, str | None]:
        tokens = self._runner.compute_tokens([image.patches])
        captions = generate_captions(self._runner.vlm, tokens, self._prompt, DEFAULT_MAX_NEW_TOKENS)
        return captions[0], find_subjects(self._runner.vlm, tokens, captions)[0]

    def measure_addition(self, image: _Image, word: str, neurons: Sequence[int]) -> Outcomes:
        if not (edits := self._search_addition(image, word, neurons)):
            return {"addition": 0, "addition_unseen": 0}
        edited, control = self._apply_with_control(image, edits)
        (unseen,) = self._generate_captions([edited], self._unseen_prompt)
        outcomes: Outcomes = {
            "addition": 1,
            "addition_unseen": addition.is_added(unseen, word, image.subject),
        }
        return outcomes | self._measure_probe(word, before=image.patches, after=edited, at_random=control)

    def measure_control(self, image: _Image, word: str, neurons: Sequence[int]) -> Outcomes:
        others = np.setdiff1d(np.flatnonzero(self._bundle.scale > 0), neurons)
        random_neurons = np.random.default_rng(list(neurons)).permutation(others)[: len(neurons)].tolist()
        return {"addition_at_random": bool(self._search_addition(image, word, random_neurons))}

    def measure_removal(self, image: _Image, forms: Sequence[str]) -> Outcomes:
        encoded = self._runner.encode_activations(image.patches)
        *_, step = removal.search_removal(
            self._runner, encoded, self._create_goal(image, image.subject), forms
        )
        if not step.edits:
            return {"removal": 0, "removal_unseen": 0}
        edited, control = self._apply_with_control(image, step.edits)
        (unseen,), (random_caption,) = (
            self._generate_captions([edited], self._unseen_prompt),
            self._generate_captions([control], self._prompt),
        )
        return {
            "removal": 1,
            "removal_unseen": removal.is_removed(unseen, forms),
            "removal_at_random": removal.is_removed(random_caption, forms),
            "words_kept": removal.compute_kept_fraction(image.caption, step.caption or "", forms),
        }

    def measure_clamp(self, image: _Image, clamp: Clamp, word: str) -> Outcomes:
        clamped, control = self._generate_captions(self._apply_with_control(image, [clamp]), self._prompt)
        return {
            "insertion": is_inserted(clamped, word),
            "subject_survives": is_inserted(clamped, image.subject),
            "insertion_at_random": is_inserted(control, word),
            "subject_survives_at_random": is_inserted(control, image.subject),
        }

    def _search_addition(self, image: _Image, word: str, neurons: Sequence[int]) -> Sequence[Edit]:
        if not neurons:
            return ()
        encoded, goal = self._runner.encode_activations(image.patches), self._create_goal(image, word)
        *_, step = addition.search_addition(self._runner, encoded, goal, image.subject, neurons)
        return step.edits

    def _measure_probe(self, word: str, **variants: Patches) -> Outcomes:
        concepts = self._bundle.concepts
        if not (concepts and concepts.probe and word in concepts.probe_words):
            return {}
        tower, layer = self._runner.tower, self._runner.layer
        return {
            f"probe_{name}": concepts.compute_probabilities(
                tower.compute_pooled_output(patches[None], layer).numpy()
            )[word]
            for name, patches in variants.items()
        }

    def _create_goal(self, image: _Image, word: str) -> Goal:
        return Goal(word, self._prompt, (), image.caption)

    def _apply_with_control(self, image: _Image, edits: Sequence[Edit]) -> tuple[Patches, Patches]:
        edited, seed = (
            self._runner.apply_edits(image.patches, edits),
            int(compute_cache_key(image.shard.name, edits), 16),
        )
        return edited, randomize_edit(image.patches, edited, [seed])

    def _generate_captions(self, images: Sequence[Patches], prompt: str) -> list[str]:
        tokens = self._runner.compute_tokens(images)
        return generate_captions(self._runner.vlm, tokens, prompt, DEFAULT_MAX_NEW_TOKENS)
