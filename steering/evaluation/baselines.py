"""The random controls that an edit is compared with."""

import numpy as np

from steerscope.steering.interventions import Directions


def create_random_basis(rank: int, width: int, seed: int) -> Directions:
    """A uniformly random subspace. The bases of one `seed` are nested across `rank`, like a swap's."""
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(rank, width)).T).Q.T
