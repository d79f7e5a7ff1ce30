"""Convex solids, from which the objects are built. An object faces +z, with y up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steerscope.steering.render.materials import BODY, Material

Array = NDArray[np.floating]
Vector = tuple[float, float, float]
NO_ROTATION = (0.0, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Solid:
    """The homogeneous points p with `planes @ p <= 0` and, if there is a quadric, `p @ quadric @ p <= 0`."""

    planes: Array  # (plane, 4)
    quadric: Array | None  # (4, 4)
    hull: Array  # (point, 4): points whose convex hull just encloses the solid
    material: Material
    bevel: float = 0.03  # How far from an edge the shading starts to curve, for an object of radius 1.

    def apply_transform(self, matrix: Array) -> "Solid":
        """The solid's image under a 4 x 4 affine or projective map."""
        inverse = np.linalg.inv(matrix)
        hull = self.hull @ matrix.T
        quadric = None if self.quadric is None else inverse.T @ self.quadric @ inverse
        return replace(self, planes=self.planes @ inverse, quadric=quadric, hull=hull / hull[:, 3:])


Part = list[Solid]


def create_transform(
    center: ArrayLike = 0.0, scale: ArrayLike = 1.0, rotation: Vector = NO_ROTATION
) -> Array:
    """Apply `scale`, then `rotation` in degrees about x, y and z in that order, then move to `center`."""
    matrix = np.eye(4)
    matrix[:3, :3] *= np.asarray(scale)
    for (i, j), angle in zip([(1, 2), (2, 0), (0, 1)], np.radians(rotation), strict=True):
        cos, sin = np.cos(angle), np.sin(angle)
        matrix[[i, j]] = np.array([[cos, -sin], [sin, cos]]) @ matrix[[i, j]]
    matrix[:3, 3] = center
    return matrix


def join_parts(*parts: Part) -> Part:
    return [solid for part in parts for solid in part]


def transform_part(
    part: Part, center: ArrayLike = 0.0, scale: ArrayLike = 1.0, rotation: Vector = NO_ROTATION
) -> Part:
    matrix = create_transform(center, scale, rotation)
    return [solid.apply_transform(matrix) for solid in part]


def mirror_parts(*parts: Part) -> Part:
    """The parts, and their mirror images on the object's other side."""
    return join_parts(*parts, transform_part(join_parts(*parts), scale=(-1, 1, 1)))


def clip_part(part: Part, z: float) -> Part:
    """The portion of `part` in front of `z`. Its solids must not be rotated."""
    plane, lower_bound = (0, 0, -1, z), (-np.inf, -np.inf, z, 1)
    return [
        replace(solid, planes=np.vstack([solid.planes, plane]), hull=np.maximum(solid.hull, lower_bound))
        for solid in part
    ]


def _create_ring(radius: float, height: float) -> Array:
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    radius /= np.cos(np.pi / len(angles))  # The polygon must lie outside the circle.
    return np.array([(radius * np.cos(angle), height, radius * np.sin(angle), 1) for angle in angles])


_SPHERE = np.diag([1.0, 1.0, 1.0, -1.0])
_SPHERE_HULL = np.vstack(
    [_create_ring(1.01 * np.sin(a), 1.01 * np.cos(a)) for a in np.linspace(0, np.pi, 13)]
)


def create_ellipsoid(
    center: Vector, radii: float | Vector, material: Material = BODY, rotation: Vector = NO_ROTATION
) -> Part:
    return transform_part([Solid(np.empty((0, 4)), _SPHERE, _SPHERE_HULL, material)], center, radii, rotation)


def create_dome(
    center: Vector, radii: Vector, material: Material = BODY, rotation: Vector = NO_ROTATION
) -> Part:
    """The upper half of an ellipsoid; a negative height makes it a bowl."""
    hull = _SPHERE_HULL[_SPHERE_HULL[:, 1] > -0.1]
    solid = Solid(np.array([[0.0, -1.0, 0.0, 0.0]]), _SPHERE, hull, material)
    return transform_part([solid], center, radii, rotation)


def create_cone(
    start: Vector, end: Vector, start_radius: float, end_radius: float, material: Material = BODY
) -> Part:
    """A cone with flat ends."""
    radius = np.array([0, end_radius - start_radius, 0, start_radius])
    quadric = np.diag([1.0, 0.0, 1.0, 0.0]) - np.outer(radius, radius)
    caps = np.array([[0.0, -1.0, 0.0, 0.0], [0.0, 1.0, 0.0, -1.0]])
    hull = np.vstack([_create_ring(start_radius, 0), _create_ring(end_radius, 1)])
    x, y, z = np.subtract(end, start)
    rotation = (np.degrees(np.arctan2(np.hypot(x, z), y)), np.degrees(np.arctan2(x, z)), 0)
    length = np.hypot(np.hypot(x, z), y)
    return transform_part([Solid(caps, quadric, hull, material)], start, (1, length, 1), rotation)


def create_cylinder(start: Vector, end: Vector, radius: float, material: Material = BODY) -> Part:
    return create_cone(start, end, radius, radius, material)


def create_tube(
    path: Sequence[Vector], start_radius: float, end_radius: float, material: Material = BODY
) -> Part:
    """A tapering tube with round ends and joints."""
    joints = list(zip(path, np.linspace(start_radius, end_radius, len(path)), strict=True))
    spheres = join_parts(*(create_ellipsoid(point, radius, material) for point, radius in joints))
    segments = pairwise(joints)
    cones = join_parts(*(create_cone(a, b, r_a, r_b, material) for (a, r_a), (b, r_b) in segments))
    return spheres + [replace(solid, bevel=0.001) for solid in cones]  # A wide bevel would show as a seam.


def create_prism(
    outline: Sequence[tuple[float, float]], half_width: float, material: Material = BODY
) -> Part:
    """The convex `outline` of (z, y) corners, extruded by `half_width` to either side of x = 0."""
    corners = np.array([(0, y, z) for z, y in outline], dtype=float)
    normals = np.cross(np.roll(corners, -1, axis=0) - corners, (1, 0, 0))
    normals *= np.sign(normals[0] @ (corners[0] - corners.mean(axis=0)))  # Outward, for either winding.
    faces = np.column_stack([normals, -(normals * corners).sum(axis=1)])
    planes = np.vstack([faces, (1, 0, 0, -half_width), (-1, 0, 0, -half_width)])
    hull = np.array([(x, y, z, 1) for z, y in outline for x in (-half_width, half_width)], dtype=float)
    return [Solid(planes, None, hull, material)]


def create_box(
    center: Vector, half_sizes: Vector, material: Material = BODY, rotation: Vector = NO_ROTATION
) -> Part:
    cube = create_prism([(-1, -1), (1, -1), (1, 1), (-1, 1)], 1, material)
    return transform_part(cube, center, half_sizes, rotation)


def create_rounded_box(
    center: Vector, half_sizes: Vector, material: Material = BODY, rotation: Vector = NO_ROTATION
) -> Part:
    """A box whose side view has round corners."""
    width, height, depth = half_sizes
    radius = 0.6 * min(height, depth)
    angles = np.radians(np.arange(15, 360, 30))
    outline = [
        (np.sign(z) * (depth - radius) + radius * z, np.sign(y) * (height - radius) + radius * y)
        for z, y in zip(np.cos(angles), np.sin(angles), strict=True)
    ]
    return transform_part(create_prism(outline, width, material), center, rotation=rotation)
