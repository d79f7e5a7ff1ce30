"""Which words an image shows, from the similarity of their SigLIP embeddings. It is model-labelled."""

import numpy as np
from jaxtyping import Float

from steerscope.steering.labeling.vocabulary import Vocabulary

Margins = Float[np.ndarray, "image word"]  # a word is present where its margin is positive

TEXT_TEMPLATE = "a photo of a {}."
# A word is present if it is among an image's best few, and reaches a fraction of the best similarity.
WORD_RANK, WORD_FRACTION = 5, 0.7
MEMBER_RANK, MEMBER_FRACTION = 2, 0.9  # for a member to make its category present


def compute_margins(similarities: Float[np.ndarray, "image word"], vocabulary: Vocabulary) -> Margins:
    """By how much each word's similarity exceeds its image's threshold for presence."""
    centered = similarities - similarities.mean(0)  # some texts are near every image
    descending = -np.sort(-centered, axis=1)

    def subtract_threshold(rank: int, fraction: float) -> Margins:
        rank_threshold = descending[:, rank - 1 : rank + 1].mean(1) if rank < centered.shape[1] else 0
        return centered - np.maximum(rank_threshold, fraction * descending[:, 0])[:, None]

    margins = subtract_threshold(WORD_RANK, WORD_FRACTION)
    member_margins = subtract_threshold(MEMBER_RANK, MEMBER_FRACTION)
    for category in vocabulary.members:
        index, *members = (vocabulary.indices[word] for word in vocabulary.list_descendants(category))
        margins[:, index] = np.maximum(margins[:, index], member_margins[:, members].max(1, initial=-np.inf))
    return margins
