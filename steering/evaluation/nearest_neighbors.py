"""The unedited images nearest to an edited activation, which visualize the edit."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from jaxtyping import Float
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from steerscope.steering.attributes.dataset import AttributeDataset
from steerscope.steering.output_store import OutputStore
from steerscope.steering.render import Scene

EXAMPLE_COUNT = 3
NEIGHBOR_COUNT = 3


@dataclass(frozen=True)
class NeighborExample:
    """Images are indices into `NearestImages.pictures`. The lists have one entry for each rank."""

    source: int
    nearest: list[list[int]]
    distance: list[float]  # to the nearest, over the median distance between unedited neighbors


@dataclass(frozen=True)
class NearestImages:
    """Its fields are keys in `study/results.json` and of `--json`."""

    ranks: list[int]
    examples: list[NeighborExample]
    pictures: list[dict[str, Any]]  # a scene's fields, or a `file`


def find_nearest_images(
    store: OutputStore,
    dataset: AttributeDataset,
    test_dataset: AttributeDataset,
    sources: AttributeDataset,
    ranks: Sequence[int],
    edited: Float[np.ndarray, "rank image width"],
) -> NearestImages:
    """Search `dataset` for `edited`, the last layer of `sources` after a swap at each of `ranks`.

    The examples are the first images of evenly spaced objects, so their results do not select them.
    """
    first_rows = np.sort(np.unique(sources.objects, return_index=True)[1])
    rows = first_rows[:: max(1, len(first_rows) // EXAMPLE_COUNT)][:EXAMPLE_COUNT]
    queries = [sources.images[row] for row in rows]
    # The rest of an example's series in `test_dataset` contains the result of a perfect edit.
    settings = {image.setting for image in queries if isinstance(image, Scene)}
    series = [
        image for image in test_dataset.images if isinstance(image, Scene) and image.setting in settings
    ]
    candidates = list(dict.fromkeys([*dataset.images, *series]))
    pooled = store.get_pooled_layers(candidates)[:, -1]
    scaler = StandardScaler().fit(pooled)
    search = NearestNeighbors(n_neighbors=NEIGHBOR_COUNT).fit(scaler.transform(pooled))
    median_distance = np.median(search.kneighbors()[0][:, 0]) or 1.0

    output_indices: dict[int, int] = {}

    def assign_index(candidate: int) -> int:
        return output_indices.setdefault(candidate, len(output_indices))

    examples = []
    for row, query in zip(rows, queries, strict=True):
        distances, neighbors = search.kneighbors(scaler.transform(edited[:, row]))
        nearest = [list(map(assign_index, at_rank)) for at_rank in neighbors.tolist()]
        source = assign_index(candidates.index(query))
        examples.append(NeighborExample(source, nearest, (distances[:, 0] / median_distance).tolist()))
    images = (candidates[candidate] for candidate in output_indices)
    records = [asdict(image) if isinstance(image, Scene) else {"file": str(image)} for image in images]
    return NearestImages(list(ranks), examples, records)
