"""The control of a steering rate, and the cases on which the rate is measured."""

from collections.abc import Sequence

import numpy as np
import torch

from steerscope.sae.autoencoder import Patches
from steerscope.text import contains_phrase


def sample_pairs(words: Sequence[str], captions: Sequence[str], count: int) -> list[tuple[int, int]]:
    """Up to `count` random (word index, caption index) where the caption lacks the word.

    A smaller `count` gives a prefix of a larger one's pairs.
    """
    pairs: list[tuple[int, int]] = []
    for index in np.random.default_rng(0).permutation(len(words) * len(captions)):
        word_index, caption_index = divmod(int(index), len(captions))
        if len(pairs) == count:
            break
        if not contains_phrase(captions[caption_index], words[word_index]):
            pairs.append((word_index, caption_index))
    return pairs


def randomize_edit(unedited: Patches, edited: Patches, seed: Sequence[int]) -> Patches:
    """Each patch moves as far as the edit moved it, in one random direction."""
    direction = torch.from_numpy(np.random.default_rng(seed).standard_normal(unedited.shape[1], np.float32))
    return unedited + (edited - unedited).norm(dim=1, keepdim=True) * (direction / direction.norm()).to(
        edited
    )
