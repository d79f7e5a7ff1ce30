"""A neuron's gallery examples and statistics, read from the bundle without the model."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from steerscope.bundle.bundle import Bundle
from steerscope.bundle.gallery import GalleryImage
from steerscope.bundle.neuron_index import NeuronIndex
from steerscope.display import THUMBNAIL_SIDE, draw_heat_map, render_table
from steerscope.images import read_preview
from steerscope.results import Neuron
from steerscope.sae.ranking import MIN_TOP_IMAGES, rank_images
from steerscope.sae.top_examples import TOP_EXAMPLE_COUNT

MIN_STRONG_ACTIVATION = 0.5  # as a fraction of the neuron's scale
SPREAD_IMAGE_COUNT = 8  # the top images whose map positions give `spread`
MAX_ISLAND_SPREAD, MIN_SMEAR_SPREAD = 0.3, 0.7


@dataclass(frozen=True, eq=False)
class Example:
    image: int  # a gallery index
    activation: float
    strong: bool  # one of its top images, and not a weaker example
    heat: Float[np.ndarray, "row column"] | None  # stretched over the whole image


@dataclass(frozen=True, eq=False)
class NeuronSummary:
    """A bundle without heat maps gives no `heat`, `hottest`, `histogram` or `similar`."""

    neuron: Neuron
    frequency: float  # the fraction of the training patches on which it is active
    selectivity: float
    spread: float | None  # see `compute_spread`
    examples: list[Example]
    hottest: float | None  # its largest activation on a patch of the examples
    histogram: list[int]  # of the gallery's patches on which it is active, from 0 to its scale
    similar: list[tuple[Neuron, float]]  # with the cosine between their decoder rows
    gallery: Sequence[GalleryImage] = field(repr=False)  # which `examples` index

    @property
    def shape(self) -> str | None:
        if self.spread is None:
            return None
        if self.spread < MAX_ISLAND_SPREAD:
            return "island"
        return "smear" if self.spread > MIN_SMEAR_SPREAD else "between"

    @property
    def weak(self) -> bool:
        """Whether the gallery is known to hold no strong example."""
        return self.hottest is not None and self.hottest < MIN_STRONG_ACTIVATION * self.neuron.scale

    def _repr_html_(self) -> str:
        images = [read_preview(self.gallery[example.image], THUMBNAIL_SIDE) for example in self.examples]
        heat_maps = [
            draw_heat_map(image, example.heat, self.hottest or 0)
            for image, example in zip(images, self.examples, strict=True)
            if example.heat is not None
        ]
        rows: list[list[object]] = [
            ["neuron", f"{self.neuron.id} {self.neuron.name or ''}"],
            ["fraction of patches", self.frequency],
            ["selectivity", self.selectivity],
            ["examples", images],
            ["heat maps", heat_maps],
            ["similar", ", ".join(f"{it.id} {it.name or ''} ({cosine:.2f})" for it, cosine in self.similar)],
        ]
        return render_table([], rows, "Names are model-labelled.")


def get_neuron_summary(bundle: Bundle, index: NeuronIndex, neuron: int) -> NeuronSummary:
    activations, stored = index.get_gallery_activations(neuron), bundle.top_examples
    top_images, spread = rank_images(activations), None
    if len(top_images) >= MIN_TOP_IMAGES:
        spread = compute_spread(bundle.embedding.positions, top_images[:SPREAD_IMAGE_COUNT])
    statistics = index[neuron], float(bundle.frequency[neuron]), float(index.selectivity[neuron]), spread
    if stored is None:
        images = top_images[:TOP_EXAMPLE_COUNT].tolist()
        examples = [Example(image, float(activations[image]), True, None) for image in images]
        return NeuronSummary(*statistics, examples, None, [], [], bundle.gallery)
    max_activation, grid_size = float(stored.hottest[neuron]), int(stored.side)
    heatmaps = stored.get_heatmaps(neuron).reshape(-1, grid_size, grid_size) * (max_activation / 255)
    examples = [
        Example(image, float(activations[image]), rank < TOP_EXAMPLE_COUNT, heatmaps[rank])
        for rank, image in enumerate(stored.images[neuron].tolist())
        if image >= 0
    ]
    neighbors = zip(stored.similar[neuron].tolist(), stored.cosines[neuron].tolist(), strict=True)
    similar = [(index[neighbor], cosine) for neighbor, cosine in neighbors]
    return NeuronSummary(
        *statistics, examples, max_activation, stored.histogram[neuron].tolist(), similar, bundle.gallery
    )


def compute_spread(positions: Float[np.ndarray, "image 2"], images: np.ndarray) -> float:
    """The median pairwise distance of `positions[images]`, divided by that of a random sample."""
    sample = np.random.default_rng(0).permutation(positions)[:200]
    return _compute_median_distance(positions[images]) / max(_compute_median_distance(sample), 1e-12)


def _compute_median_distance(points: Float[np.ndarray, "point 2"]) -> float:
    rows, columns = np.triu_indices(len(points), 1)
    return float(np.median(np.linalg.norm(points[rows] - points[columns], axis=1)))
