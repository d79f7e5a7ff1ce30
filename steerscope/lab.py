"""The Python interface: a facade that validates arguments and delegates. The CLI and the dashboard use it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from os import PathLike, fspath
from typing import Any

import numpy as np
from jaxtyping import Float
from tqdm import tqdm

from steerscope.build.first_run import open_bundle
from steerscope.build.sources.collection import Images, open_images
from steerscope.bundle.bundle import Bundle
from steerscope.bundle.gallery import GalleryImage
from steerscope.bundle.neuron_index import NeuronIndex, validate_top
from steerscope.bundle.neuron_summary import NeuronSummary, get_neuron_summary
from steerscope.display import PICTURE_SIDE, THUMBNAIL_SIDE, HeatMap, ResultList, draw_heat_map
from steerscope.errors import InputError
from steerscope.evaluation import Evaluation
from steerscope.images import ImageLike, check_image_list, read_preview
from steerscope.inference import batching, edit_search, readouts, requests
from steerscope.inference.cached_runner import CachedRunner, ImageOutput
from steerscope.inference.contrast import contrast_neurons
from steerscope.inference.evaluation import EvaluationRequest, stream_rows
from steerscope.inference.explanation import explain_word
from steerscope.inference.requests import Edits
from steerscope.models.config import AUTO_DEVICE, DeviceConfig
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS, Question
from steerscope.results import Comparison, ComparisonStream, Explanation, Neuron, NeuronContrast, ProbeScores
from steerscope.steering.edits import Clamp, Edit

DEFAULT_SWEEP_STRENGTHS = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


class Lab:
    """A bundle and its model, which loads when it is first needed.

    Arguments that the methods share:
        image: A path, a PIL image, a NumPy array, a file's bytes or an item of `gallery`.
        images: A directory, a dataset's path or Hub id, a `datasets` dataset, or an iterable of images.
        edits: `Clamp`, `Scale` and `Swap` values, which apply in order. None leaves the image unedited.
        prompt: The text given to the model. None is `self.prompt`.
        max_new_tokens: The maximum length of a caption.
        top: The maximum number of results.

    Every method raises `InputError` for an invalid argument.
    """

    def __init__(self, bundle: Bundle, device_config: DeviceConfig = AUTO_DEVICE) -> None:
        self.runner = CachedRunner(bundle, config=device_config)
        self.attributes, self.prompt = bundle.attributes, bundle.manifest.prompt

    @classmethod
    def load(
        cls,
        bundle: str | PathLike[str] | None = None,
        *,
        model: str | None = None,
        layer: int | None = None,
        train_images: Sequence[str] = (),
        device: object = None,
        dtype: object = None,
        fingerprint: str | None = None,
    ) -> "Lab":
        """Open a bundle. A model that has none gets one built, once.

        Args:
            bundle: A directory, a Hub id or a model's alias. None is the bundle of `model`.
            model: The model that the bundle must be for: an alias, a Hub id or a directory.
            layer: The tower layer that the bundle must be for.
            train_images: The sources on which a new bundle's SAE is trained. The default is COCO.
            device: "cpu", "mps", "cuda", "cuda:N" or a `torch.device`. The default is the fastest.
            dtype: "float32", "bfloat16", "float16" or that `torch.dtype`. The default is float32, unless the
                GPU cannot hold it.
            fingerprint: The `bundle.fingerprint` to require, which pins neuron ids and gallery indices.
        """
        config, name = DeviceConfig.from_arguments(device, dtype), None if bundle is None else fspath(bundle)
        opened = open_bundle(name, model, layer, train_images, config)
        if fingerprint not in (None, opened.fingerprint):
            raise InputError(
                f"fingerprint is {fingerprint!r:.80}, but the bundle's is '{opened.fingerprint}': its "
                "neurons or gallery images differ, so open the bundle that the ids and indices are for."
            )
        return cls(opened, config)

    @property
    def bundle(self) -> Bundle:
        return self.runner.bundle

    @property
    def gallery(self) -> Sequence[GalleryImage]:
        return self.bundle.gallery

    @property
    def index(self) -> NeuronIndex:
        return self.runner.index

    def search(self, query: str, top: int = 20) -> list[Neuron]:
        """The neurons for `query`, which is a word, a prefix, a phrase or an id; the best match first."""
        return self._illustrate(self.index.search_neurons(str(query), top))

    def suggest_words(self, query: str) -> list[str]:
        """Words that have neurons and are near `query`, in meaning or else in spelling."""
        return self.index.suggest_words(str(query))

    def named_neurons(self) -> list[Neuron]:
        """Every neuron that has a name; the strongest in the gallery first."""
        return self._illustrate(self.index.list_named_neurons())

    def ranked_neurons(self, by: str, top: int = 20) -> list[Neuron]:
        """Of all neurons, the highest `by` "selective", "frequent" or "steerable"."""
        return self._illustrate(self.index.list_ranked_neurons(by, top))

    def set_apart(self, images: Iterable[int], top: int = 20) -> list[Neuron]:
        """The neurons that fire more on the gallery indices `images` than on the rest."""
        return self._illustrate(neuron for neuron, _ in self.index.find_contrastive_neurons(images, top))

    def contrast_neurons(
        self, images: Images, baseline_images: Images, top: int = 20
    ) -> list[NeuronContrast]:
        """The neurons that are higher on `images` than on `baseline_images`; the largest effect first.

        An unreadable image is reported and left out.
        """
        top, sets = validate_top(top), [open_images(images), open_images(baseline_images)]
        activations = (batching.compute_activations(self.runner, *each, skip_errors=True) for each in sets)
        return self._illustrate(contrast_neurons(self.index, next(activations), next(activations), top))

    def activations(self, images: Images) -> Float[np.ndarray, "image neuron"]:
        """Every neuron's activation on each of `images`. A directory's are in the order of their paths."""
        return batching.compute_activations(self.runner, *open_images(images))

    def decoder_row(self, neuron: int) -> Float[np.ndarray, " width"]:
        """What one unit of the id `neuron`'s activation adds to a patch at the edit layer."""
        return self.bundle.sae.autoencoder.decoder[self.index.validate_id(neuron)].numpy().copy()

    def in_subspace(
        self, attribute: str, rank: int | None = None, basis: str = "pca", top: int = 20
    ) -> list[tuple[Neuron, float]]:
        """The neurons that lie most in a swap's subspace, each with the fraction of it that does.

        `attribute`, `rank` and `basis` are those of `Swap`.
        """
        return self.index.find_subspace_neurons(attribute, rank, basis, top)

    def portrait(self, neuron: int) -> NeuronSummary:
        """The top and weaker gallery images of the id `neuron`, with their heat maps, and its statistics."""
        return get_neuron_summary(self.bundle, self.index, neuron)

    def switch_off(self, word: str) -> list[Clamp]:
        """Clamps at strength 0 for the neurons that match `word`."""
        return self.index.create_ablation_clamps(str(word))

    def find_edits(
        self,
        image: ImageLike,
        *,
        add: str | None = None,
        remove: str | None = None,
        edits: Edits = None,
        prompt: str | None = None,
    ) -> list[Edit]:
        """Edits that put the word `add` into the caption beside its subject, or take the word `remove` out.

        The result starts with `edits`, on top of which it searches. It raises `InputError` if it finds none.
        """
        edits, prompt = self._validate_request(edits, prompt, DEFAULT_MAX_NEW_TOKENS)
        steps = edit_search.stream_search(self.runner, image, add, remove, edits, prompt)
        with tqdm(
            desc="Searching", total=1, bar_format="{l_bar}{bar}| {elapsed}", leave=False, disable=None
        ) as bar:
            for step in steps:
                bar.update(step.progress - bar.n)
        return [*edits, *step.edits]

    def neurons(self, image: ImageLike, top: int = 10) -> list[Neuron]:
        """The neurons of `image`; the strongest first."""
        return self._illustrate(
            self.index.get_top_neurons(self.runner.encode_image(image).image_activations, top)
        )

    def heat(self, image: ImageLike, neuron: int) -> Float[np.ndarray, "row column"]:
        """The activation of the id `neuron` on each patch. The grid is stretched over the whole `image`."""
        neuron = self.index.validate_id(neuron)
        activations = self.runner.encode_image(image).patch_activations.get_heatmap(neuron)
        return HeatMap.from_activations(activations, image)

    def neurons_at(self, image: ImageLike, x: float, y: float, top: int = 10) -> list[Neuron]:
        """The neurons of the patch at fractions `x` of the width and `y` of the height, from the top left."""
        requests.check_point(x, y)
        patches = self.runner.encode_image(image).patch_activations
        activations = patches.get_patch_activations(patches.grid.get_patch_index(x, y), len(self.index))
        return self._illustrate(self.index.get_top_neurons(activations, top))

    def place(self, image: ImageLike) -> tuple[float, float]:
        """The position of `image` on the map."""
        x, y = self.bundle.embedding.project_image(self.runner.encode_image(image).image_activations)
        return float(x), float(y)

    def probe(self, image: ImageLike, edits: Edits = None) -> ProbeScores:
        """Each attribute's class scores for `image` under `edits`, from the tower's last layer.

        They are NaN for an attribute in `unlike(image)`, whose probe is not valid for the unedited image.
        """
        return readouts.probe_image(self.runner, image, requests.validate_edits(edits, self.index))[0]

    def probe_concepts(self, image: ImageLike, edits: Edits = None, top: int = 10) -> dict[str, float]:
        """The words that the tower's last layer shows for `image` under `edits`, with their probabilities."""
        edits, top = requests.validate_edits(edits, self.index), validate_top(top)
        return dict(islice(readouts.probe_concepts(self.runner, image, edits).items(), top))

    def unlike(self, image: ImageLike, edits: Edits = None) -> list[str]:
        """The attributes whose probes extrapolate on `image` under `edits`."""
        return readouts.probe_image(self.runner, image, requests.validate_edits(edits, self.index))[1]

    def caption(
        self,
        image: ImageLike,
        edits: Edits = None,
        prompt: str | None = None,
        max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS,
    ) -> str:
        """The greedy answer to `prompt` for `image` under `edits`."""
        return self.captions([image], edits, prompt, max_new_tokens)[0]

    def captions(
        self,
        images: Iterable[ImageLike],
        edits: Edits = None,
        prompt: str | None = None,
        max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS,
    ) -> list[str]:
        """`caption` for each of `images`, in batches."""
        check_image_list(images)
        edits, prompt = self._validate_request(edits, prompt, max_new_tokens)
        return batching.caption_images(self.runner, images, edits, prompt, max_new_tokens)

    def evaluate(
        self,
        images: Images,
        edits: Edits,
        prompt: str | None = None,
        words: Sequence[str] | None = None,
        *,
        answer_prefix: str = "",
        max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS,
        control: bool = True,
        limit: int | None = None,
    ) -> Evaluation:
        """The captions and probes of each of `images` without and with `edits`, and their summary.

        Args:
            words: Words to look for in the captions, to score as in `preference`, and to probe for.
            answer_prefix: The start of the answer, after which `words` are scored.
            control: Whether each image also runs under a random edit of equal norm.
            limit: The number of images to read. The default is all, or 5,000 of a streamed dataset.
        """
        edits, prompt = self._validate_request(edits, prompt, max_new_tokens)
        if words is not None and len(words):
            requests.check_words(words, answer_prefix)
        words = list(dict.fromkeys(() if words is None else words))
        request = EvaluationRequest(edits, prompt, tuple(words), answer_prefix, max_new_tokens, control)
        named_images, count = open_images(images, limit)
        rows = list(batching.show_progress(stream_rows(self.runner, named_images, request), count))
        if not rows:
            raise InputError("images is empty.")
        return Evaluation(rows, edits, prompt)

    def apply_edits(self, model: Any, edits: Edits) -> AbstractContextManager[None]:
        """A `with` block in which `edits` apply to every image that the transformers `model` sees.

        `model` must have the bundle's tower, up to the edit layer. The lab's own model is not loaded.
        """
        edits = requests.validate_edits(edits, self.index)
        from steerscope.inference.stock_model import edit_stock_model  # imports torch

        return edit_stock_model(self.bundle, model, edits)

    def stream(
        self,
        image: ImageLike,
        edits: Edits = None,
        prompt: str | None = None,
        max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS,
    ) -> Iterator[str]:
        """`caption` so far, after each token."""
        edits, prompt = self._validate_request(edits, prompt, max_new_tokens)
        steps = self.runner.stream_uncached_captions([self._run_edits(image, edits)], prompt, max_new_tokens)
        return (caption.text for (caption,) in steps)

    def compare(
        self,
        image: ImageLike,
        edits: Edits = None,
        prompt: str | None = None,
        max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS,
    ) -> Iterator[Comparison]:
        """The caption and the probes of `image` without and with `edits`, after each token."""
        edits, prompt = self._validate_request(edits, prompt, max_new_tokens)
        steps = readouts.stream_comparison(self.runner, image, edits, prompt, max_new_tokens)
        return ComparisonStream(steps, lambda: read_preview(image, PICTURE_SIDE))

    def sweep(
        self,
        image: ImageLike,
        neuron: int,
        strengths: Iterable[float] = DEFAULT_SWEEP_STRENGTHS,
        edits: Edits = None,
        prompt: str | None = None,
        max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS,
    ) -> dict[float, str]:
        """The caption with the id `neuron` at each of `strengths`. Its clamp in `edits` gives the region."""
        edits, prompt = self._validate_request(edits, prompt, max_new_tokens)
        variants = requests.create_sweep_edits(edits, self.index.validate_id(neuron), strengths)
        validated = [requests.validate_edits(variant, self.index) for variant in variants.values()]
        outputs = readouts.run_variants(self.runner, image, validated)
        return dict(
            zip(variants, self.runner.generate_captions(outputs, prompt, max_new_tokens), strict=True)
        )

    def explain(
        self,
        image: ImageLike,
        word: str | int,
        edits: Edits = None,
        prompt: str | None = None,
        top: int = 8,
        max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS,
        *,
        versus: str | None = None,
        answer_prefix: str | None = None,
    ) -> Explanation:
        """The edits and neurons that caused `word`: a word of the caption, or its index from 0.

        Args:
            versus: Explain the log-odds of `word` against this word. Neither need be in the caption.
            answer_prefix: The text after which the words are scored. The default is the caption up to the
                first of them, or if it has neither, up to where they are likeliest.
        """
        edits, prompt = self._validate_request(edits, prompt, max_new_tokens)
        requests.check_cause_count(top, edits)
        if (versus, answer_prefix) != (None, None):
            words = [word if isinstance(word, str) else str(word), *([] if versus is None else [versus])]
            requests.check_words(words, answer_prefix or "")
        result = explain_word(
            self.runner, image, word, edits, prompt, top, max_new_tokens, versus, answer_prefix
        )
        patches, thumbnail = (
            self.runner.encode_image(image).patch_activations,
            read_preview(image, THUMBNAIL_SIDE),
        )
        heat_maps = {it.id: patches.get_heatmap(it.id) for it in result.causes if it.id is not None}
        return result.with_pictures(
            {id_: draw_heat_map(thumbnail, it, it.max()) for id_, it in heat_maps.items()}
        )

    def preference(
        self, image: ImageLike, edits: Edits, prompt: str, words: Sequence[str], answer_prefix: str = ""
    ) -> dict[str, float]:
        """The raw probability that each of `words`, in either case, follows `answer_prefix`."""
        requests.check_words(words, answer_prefix)
        question = Question(requests.validate_prompt(prompt), tuple(words), answer_prefix)
        probabilities = self.runner.compute_word_probabilities(self._run_edits(image, edits), question)
        return dict(zip(words, probabilities, strict=True))

    def _illustrate[T: Neuron](self, neurons: Iterable[T]) -> list[T]:
        """`neurons` with their top gallery images, for a notebook."""
        return ResultList(it.with_examples(self.index.list_top_images(it.id)) for it in neurons)

    def _validate_request(
        self, edits: Edits, prompt: str | None, max_new_tokens: int
    ) -> tuple[tuple[Edit, ...], str]:
        requests.check_max_new_tokens(max_new_tokens)
        prompt = requests.validate_prompt(self.prompt if prompt is None else prompt)
        return requests.validate_edits(edits, self.index), prompt

    def _run_edits(self, image: ImageLike, edits: Edits) -> ImageOutput:
        return readouts.run_variants(self.runner, image, [requests.validate_edits(edits, self.index)])[0]
