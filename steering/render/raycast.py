"""Rays against convex solids.

A perspective map takes planes to planes and quadrics to quadrics. So solids are mapped to screen space,
where the frame spans -1 to 1 and every ray runs along +z, and one parallel caster serves every view.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steerscope.steering.render.primitives import Array, Part, Solid


@dataclass(frozen=True)
class RayHits:
    depth: Array  # (row, column): screen z of the nearest surface, infinite where there is none
    solid: NDArray[np.int16]  # (row, column): the index of its solid, or -1


def compute_pixel_centers(resolution: int) -> Array:
    return ((2 * np.arange(resolution) + 1) / resolution - 1).astype(np.float32)


def compute_entry_depth(solid: Solid, x: Array, y: Array) -> Array:
    """The z at which the ray through each (x, y) enters the solid, or NaN where it misses."""
    shape = np.broadcast_shapes(x.shape, y.shape)
    near, far = np.full(shape, -np.inf, x.dtype), np.full(shape, np.inf, x.dtype)
    for a, b, c, d in solid.planes.tolist():
        c = c if abs(c) > 1e-9 else 1e-9  # A plane seen edge-on is crossed very far away.
        crossing = (-a / c * x - d / c) - b / c * y
        if c < 0:
            np.maximum(near, crossing, out=near)
        else:
            np.minimum(far, crossing, out=far)
    if solid.quadric is not None:
        enter, leave = _intersect_quadric(solid.quadric, x, y)
        if solid.quadric[2, 2] < 0:
            # Rays steeper than a cone's side leave one nappe and then enter the other; the caps keep one.
            is_first_nappe = leave > near
            enter, leave = np.where(is_first_nappe, near, enter), np.where(is_first_nappe, leave, far)
        near, far = np.maximum(near, enter), np.minimum(far, leave)
    return np.where(near <= far, near, np.nan)


def _intersect_quadric(quadric: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """Where each ray enters and leaves the quadric's inside, or NaN."""
    # Completing the square in double precision keeps thin solids exact when the pixel coordinates are fp32.
    zz = quadric[2, 2] or 1e-12
    middle = -quadric[2] / zz
    (xx, xy, _, x1), (_, yy, _, y1), _, (*_, constant) = (np.outer(middle, middle) - quadric / zz).tolist()
    mx, my, _, m1 = middle.tolist()
    with np.errstate(invalid="ignore"):
        half = np.sqrt((xx * x + 2 * x1) * x + (2 * xy * x) * y + ((yy * y + 2 * y1) * y + constant))
    half *= np.sign(zz)
    center = (mx * x + m1) + my * y
    return center - half, center + half


def cast_rays(part: Part, to_screen: Array, resolution: int) -> RayHits:
    """The nearest solid of `part` at each pixel. Each is tested only inside its bounding box."""
    centers = compute_pixel_centers(resolution)
    shape = resolution, resolution
    hits = RayHits(np.full(shape, np.inf, np.float32), np.full(shape, -1, np.int16))
    for index, original in enumerate(part):
        solid = original.apply_transform(to_screen)
        left, top = np.searchsorted(centers, solid.hull[:, :2].min(axis=0))
        right, bottom = np.searchsorted(centers, solid.hull[:, :2].max(axis=0))
        window = np.s_[top:bottom, left:right]
        depth = compute_entry_depth(solid, centers[None, left:right], centers[top:bottom, None])
        is_nearer = depth < hits.depth[window]
        np.copyto(hits.depth[window], depth, where=is_nearer)
        np.copyto(hits.solid[window], index, where=is_nearer)
    return hits


def compute_normals(solid: Solid, points: Array) -> Array:
    """Unit normals (3, point) at the surface `points` (4, point), blended near edges to round them."""
    planes = (solid.planes / compute_norms(solid.planes[:, :3].T)[:, None]).astype(points.dtype)
    blend = planes[:, :3].T @ np.maximum(planes @ points + solid.bevel, 0)
    if solid.quadric is not None:
        gradient = solid.quadric.astype(points.dtype) @ points
        slope = compute_norms(gradient[:3]) + 1e-12
        distance = (gradient * points).sum(axis=0) / (2 * slope)
        blend += gradient[:3] * (np.maximum(distance + solid.bevel, 0) / slope)
    return np.asarray(blend / (compute_norms(blend) + 1e-12))


def compute_norms(vectors: Array) -> Array:
    return np.asarray(np.sqrt((vectors * vectors).sum(axis=0)))
