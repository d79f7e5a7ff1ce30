"""Reading training activations from disk, where each image's patches are one 16-bit .npy shard."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from steerscope.sae.autoencoder import Patches

SHUFFLE_BUFFER_SIZE = 131_072  # patches shuffled together; this, not the number of images, bounds memory
MAX_SAMPLED_SHARDS = 2048


def read_shard(shard: Path) -> Patches:
    return torch.from_numpy(np.load(shard)).float()


def sample_patches(shards: Sequence[Path], patch_count: int, rng: np.random.Generator) -> Patches:
    """Up to about `patch_count` patches in 16 bits, spread evenly over a random subset of `shards`."""
    indices = rng.permutation(len(shards))[:MAX_SAMPLED_SHARDS]
    rows = []
    for index in indices:
        patches = np.load(shards[index], mmap_mode="r")
        rows.append(patches[np.sort(rng.permutation(len(patches))[: -(-patch_count // len(indices))])])
    return torch.from_numpy(np.concatenate(rows))


def sample_batches(shards: Sequence[Path], batch_size: int, rng: np.random.Generator) -> Iterator[Patches]:
    """The batches of one shuffle buffer of `shards`. The state of `rng` alone determines them."""
    buffer = sample_patches(shards, SHUFFLE_BUFFER_SIZE, rng)
    for rows in np.resize(rng.permutation(len(buffer)), (max(1, len(buffer) // batch_size), batch_size)):
        yield buffer[rows].float()
