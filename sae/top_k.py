"""Selecting each row's largest values, which is a third of a training step with `Tensor.topk` on a CPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

INDEX_BITS = 16  # the low half of a float32, which a bf16 value leaves empty
BLOCK_ROW_COUNT = 64  # so that a block's keys stay in the cache


def select_top_k(
    values: Float[Tensor, "row column"], k: int
) -> tuple[Float[Tensor, "row k"], Int[Tensor, "row k"]]:
    """The `k` largest of each row of `values`, and their indices, in no particular order."""
    if not values.is_cpu or values.dtype != torch.bfloat16 or values.shape[1] > 2**INDEX_BITS:
        top = values.topk(k)
        return top.values, top.indices
    # NumPy vectorizes `partition` but not `argpartition`, so each key holds a value and its index.
    bits, columns = values.view(torch.uint16).numpy(), np.arange(values.shape[1], dtype=np.uint32)

    def select_block(start: int) -> np.ndarray:
        keys = np.left_shift(bits[start : start + BLOCK_ROW_COUNT], INDEX_BITS, dtype=np.uint32)
        keys |= columns
        keys.view(np.float32).partition(-k)
        return keys[:, -k:] & (2**INDEX_BITS - 1)

    with ThreadPoolExecutor(torch.get_num_threads()) as executor:
        blocks = list(executor.map(select_block, range(0, len(values), BLOCK_ROW_COUNT)))
    indices = torch.from_numpy(np.concatenate(blocks, dtype=np.int64))
    return values.gather(1, indices), indices
