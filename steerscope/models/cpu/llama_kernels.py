"""A Llama block for a few tokens, in Numba. It computes in fp32, from weights in the checkpoint's dtype.

Decoding is bound by reading the weights, and by the overhead of small operations, which this has none of.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import overload

TILE = 4  # rows and outputs of a product whose sums stay in registers


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Without "nnan" and "ninf", which `fastmath=True` would add, an overflow still shows in the result."""
    return numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy", **options)


def run_block_example(block_dtype: str, head_dtype: str) -> None:
    """Load the kernels for weights of these NumPy dtypes from Numba's cache, or compile them into it."""
    hidden, norm = np.zeros((1, 2), np.float32), np.zeros(2, np.float32)
    cache, rotation = np.zeros((2, 1, 1, 1, 2), np.float32), np.zeros((2, 1, 2), np.float32)
    run_block(hidden, (np.zeros((2, 2), block_dtype),) * 7, (norm, norm), cache, rotation, 0, 1.0, 1)
    compute_logits(hidden, np.zeros((2, 2), head_dtype), norm, 1.0, 1)


def run_product_example() -> None:
    """The same, for `multiply_rows` in fp32."""
    multiply_rows(np.zeros((1, 2), np.float32), np.zeros((2, 2), np.float32), 1)


@compile_kernel(nogil=True, cache=True)
def multiply_rows(x: Any, weight: Any, threads: int) -> Any:
    """x @ weight.T. Other architectures use it too, for weights that are too large to pack."""
    return _multiply_weight(x, weight, threads)


@compile_kernel(nogil=True, cache=True)
def run_block(
    hidden: Any, weights: Any, norms: Any, cache: Any, rotation: Any, start: int, epsilon: float, threads: int
) -> None:
    """Update `hidden` (row x token, width) in place, and write its keys and values from position `start`.

    `cache` is (2, row, head, position, head width), and `rotation` is (2, position, head width).
    """
    query, key, value, output, gate, up, down = weights
    x = _normalize_rows(hidden, norms[0], epsilon)
    queries, keys = _multiply_weight(x, query, threads), _multiply_weight(x, key, threads)
    attended = _compute_attention(queries, keys, _multiply_weight(x, value, threads), cache, rotation, start)
    _add_residual(hidden, _multiply_weight(attended, output, threads))
    x = _normalize_rows(hidden, norms[1], epsilon)
    gated = _apply_gate(_multiply_weight(x, gate, threads), _multiply_weight(x, up, threads))
    _add_residual(hidden, _multiply_weight(gated, down, threads))


@compile_kernel(nogil=True, cache=True)
def compute_logits(hidden: Any, weight: Any, norm: Any, epsilon: float, threads: int) -> Any:
    return _multiply_weight(_normalize_rows(hidden, norm, epsilon), weight, threads)


@compile_kernel()
def _normalize_rows(hidden: Any, weight: Any, epsilon: float) -> Any:
    out = np.empty_like(hidden)
    for row in range(len(hidden)):
        scale = np.float32((_compute_dot(hidden[row], hidden[row]) / len(weight) + epsilon) ** -0.5)
        for k in range(len(weight)):
            out[row, k] = hidden[row, k] * scale * weight[k]
    return out


@compile_kernel()
def _add_residual(hidden: Any, delta: Any) -> None:
    for row in range(len(hidden)):
        _add_scaled(hidden[row], delta[row], np.float32(1))


@compile_kernel()
def _apply_gate(gates: Any, values: Any) -> Any:
    for row in range(len(gates)):
        for k in range(gates.shape[1]):
            values[row, k] *= gates[row, k] / (np.float32(1) + np.exp(-gates[row, k]))
    return values


@compile_kernel()
def _compute_attention(queries: Any, keys: Any, values: Any, cache: Any, rotation: Any, start: int) -> Any:
    _, row_count, head_count, capacity, width = cache.shape
    token_count, group_size = len(queries) // row_count, queries.shape[1] // keys.shape[1]
    out, query, scores = np.zeros_like(queries), np.empty(width, np.float32), np.empty(capacity, np.float32)
    for index in range(len(queries)):
        row, position = index // token_count, start + index % token_count
        for head in range(head_count):
            head_keys, head_values = cache[0, row, head], cache[1, row, head]
            _apply_rotation(head_keys[position], keys[index, head * width :], rotation, position)
            for k in range(width):
                head_values[position, k] = values[index, head * width + k]
            for offset in range(head * group_size * width, (head + 1) * group_size * width, width):
                _apply_rotation(query, queries[index, offset:], rotation, position)
                maximum, total = np.float32(-np.inf), np.float32(0)
                for past in range(position + 1):
                    scores[past] = _compute_dot(query, head_keys[past]) * np.float32(width**-0.5)
                    maximum = max(maximum, scores[past])
                for past in range(position + 1):
                    scores[past] = np.exp(scores[past] - maximum)
                    total += scores[past]
                attended = out[index, offset : offset + width]
                for past in range(position + 1):
                    _add_scaled(attended, head_values[past], scores[past] / total)
    return out


@compile_kernel()
def _apply_rotation(out: Any, x: Any, rotation: Any, position: int) -> None:
    cos, sin, half = rotation[0, position], rotation[1, position], len(out) // 2
    for k in range(half):
        out[k], out[k + half] = x[k] * cos[k] - x[k + half] * sin[k], x[k + half] * cos[k] + x[k] * sin[k]


@numba.njit(inline="always")
def _compute_dot(x: Any, y: Any) -> Any:
    total = np.float32(0)
    for k in range(len(x)):
        total += x[k] * y[k]
    return total


@numba.njit(inline="always")
def _add_scaled(out: Any, x: Any, factor: Any) -> None:
    for k in range(len(out)):
        out[k] += factor * x[k]


@numba.njit(parallel=True)
def _multiply_weight(x: Any, weight: Any, threads: int) -> Any:
    """x @ weight.T"""
    out = np.empty((len(x), len(weight)), np.float32)
    for thread in numba.prange(threads):
        _fill_columns(out, x, weight, thread * len(weight) // threads, (thread + 1) * len(weight) // threads)
    return out


@compile_kernel()
def _fill_columns(out: Any, x: Any, weight: Any, start: int, stop: int) -> None:
    """A tile's outputs lie far apart, so that each reads one long run of memory. A missing one repeats."""
    stride = -((start - stop) // TILE)
    for first in range(start, start + stride):
        columns = _list_indices(first, stride, stop)
        for first_row in range(0, len(x), TILE):
            a, b, c, d = _list_indices(first_row, 1, len(x))
            sums_a = sums_b = sums_c = sums_d = (np.float32(0), np.float32(0), np.float32(0), np.float32(0))
            for k in range(x.shape[1]):
                w = _load_weights(weight, columns, k)
                sums_a, sums_b = _add_products(sums_a, x[a, k], w), _add_products(sums_b, x[b, k], w)
                sums_c, sums_d = _add_products(sums_c, x[c, k], w), _add_products(sums_d, x[d, k], w)
            for row, sums in ((a, sums_a), (b, sums_b), (c, sums_c), (d, sums_d)):
                out[row, columns[0]], out[row, columns[1]], out[row, columns[2]], out[row, columns[3]] = sums


@compile_kernel()
def _list_indices(first: int, stride: int, stop: int) -> Any:
    last = stop - 1
    return first, min(first + stride, last), min(first + 2 * stride, last), min(first + 3 * stride, last)


@compile_kernel(forceinline=True)
def _load_weights(weight: Any, columns: Any, k: int) -> Any:
    a, b, c, d = columns
    return (
        _widen_weight(weight[a, k]),
        _widen_weight(weight[b, k]),
        _widen_weight(weight[c, k]),
        _widen_weight(weight[d, k]),
    )


@compile_kernel(forceinline=True)
def _add_products(sums: Any, x: Any, w: Any) -> Any:
    return sums[0] + x * w[0], sums[1] + x * w[1], sums[2] + x * w[2], sums[3] + x * w[3]


def _widen_weight(weight: Any) -> Any:
    """An fp32 weight, or the uint16 bits of a bf16 one, as fp32. It exists only in compiled code."""


@overload(_widen_weight)
def _implement_widen(weight: Any) -> Any:
    def widen_bf16(weight: Any) -> Any:
        return np.uint32(np.uint32(weight) << np.uint32(16)).view(np.float32)

    def keep_fp32(weight: Any) -> Any:
        return weight

    return widen_bf16 if weight == numba.uint16 else keep_fp32
