"""Animals."""

import numpy as np

from steerscope.steering.render.materials import BLACK, BODY, BROWN, DARK_BODY, PALE_BODY, TAN, WHITE
from steerscope.steering.render.primitives import (
    Part,
    Vector,
    create_cone,
    create_cylinder,
    create_dome,
    create_ellipsoid,
    create_tube,
    join_parts,
    mirror_parts,
    transform_part,
)


def _build_eyes(center: Vector, radius: float, yaw: float = 30) -> Part:
    """A pair of eyes, each looking outward by `yaw` degrees."""
    eye = join_parts(
        create_ellipsoid((0, 0, 0), (1, 1.1, 0.7), WHITE),
        create_ellipsoid((0, 0, 0.42), (0.64, 0.7, 0.42), BLACK),
    )
    return mirror_parts(transform_part(eye, center, radius, (0, yaw, 0)))


def _build_ear(base: Vector, width: float, height: float, tilt: float) -> Part:
    """A pointed ear with a pale inside."""
    outer, inner = (
        create_cone((0, 0, 0), (0, 1, 0), 1, 0.08),
        create_cone((0, 0, 0.5), (0, 0.8, 0.2), 0.7, 0.05, PALE_BODY),
    )
    return transform_part(outer + inner, base, (width, height, 0.55 * width), (8, 15, -tilt))


def build_duck() -> Part:
    return join_parts(
        create_ellipsoid((0, 0.42, -0.05), (0.55, 0.43, 0.72)),
        create_tube([(0, 0.5, -0.48), (0, 0.88, -0.86)], 0.28, 0.05),
        create_tube([(0, 0.6, 0.3), (0, 1.0, 0.36)], 0.27, 0.2),
        create_ellipsoid((0, 1.16, 0.38), 0.36),
        create_ellipsoid((0, 1.1, 0.76), (0.2, 0.06, 0.25), TAN, (-6, 0, 0)),
        create_ellipsoid((0, 1.03, 0.72), (0.17, 0.045, 0.22), TAN, (8, 0, 0)),
        _build_eyes((0.19, 1.26, 0.65), 0.075, 38),
        mirror_parts(create_ellipsoid((0.48, 0.52, -0.14), (0.13, 0.22, 0.44), BODY, (15, 5, 0))),
    )


def build_penguin() -> Part:
    return join_parts(
        create_ellipsoid((0, 0.72, 0), (0.52, 0.7, 0.48)),
        create_ellipsoid((0, 1.42, 0.04), 0.37),
        create_ellipsoid((0, 0.7, 0.14), (0.43, 0.58, 0.39), WHITE),
        create_cone((0, 1.38, 0.34), (0, 1.33, 0.66), 0.1, 0.01, TAN),
        create_cone((0, 0.28, -0.25), (0, 0.05, -0.68), 0.2, 0.03),
        _build_eyes((0.14, 1.49, 0.37), 0.06),
        mirror_parts(
            create_ellipsoid((0.1, 1.43, 0.2), (0.18, 0.21, 0.2), WHITE),
            create_ellipsoid((0.57, 0.8, -0.02), (0.07, 0.42, 0.17), BODY, (10, 0, 24)),
            create_ellipsoid((0.21, 0.05, 0.3), (0.16, 0.055, 0.26), TAN, (0, 18, 0)),
        ),
    )


def build_elephant() -> Part:
    trunk = [
        (0, 1.0, 0.82),
        (0, 0.8, 1.0),
        (0, 0.56, 1.07),
        (0, 0.38, 1.14),
        (0, 0.33, 1.27),
        (0, 0.42, 1.37),
    ]
    return join_parts(
        create_ellipsoid((0, 0.85, -0.15), (0.5, 0.5, 0.72)),
        create_ellipsoid((0, 1.1, 0.58), (0.38, 0.41, 0.39)),
        create_tube(trunk, 0.19, 0.07),
        create_tube([(0, 1.0, -0.83), (0, 0.8, -0.95), (0, 0.55, -0.97)], 0.04, 0.025),
        create_ellipsoid((0, 0.5, -0.97), (0.045, 0.09, 0.045), BLACK),
        _build_eyes((0.22, 1.2, 0.86), 0.06, 40),
        mirror_parts(
            create_ellipsoid((0.56, 1.08, 0.36), (0.36, 0.44, 0.06), BODY, (0, 32, 0)),
            create_ellipsoid((0.59, 1.08, 0.38), (0.25, 0.33, 0.05), PALE_BODY, (0, 32, 0)),
            create_tube([(0.19, 0.88, 0.8), (0.24, 0.74, 0.97), (0.26, 0.76, 1.17)], 0.06, 0.018, WHITE),
            *(create_cone((0.28, 0, z), (0.26, 0.75, z), 0.18, 0.2) for z in (0.22, -0.52)),
            *(
                create_ellipsoid((0.28 + x, 0.05, z), 0.05, WHITE)
                for z in (0.36, -0.38)
                for x in (-0.06, 0.06)
            ),
        ),
    )


def build_giraffe() -> Part:
    flank = [
        (0.235, 1.03, 0.1),
        (0.245, 0.93, -0.1),
        (0.21, 1.1, -0.2),
        (0.2, 0.96, -0.36),
        (0.12, 1.2, -0.02),
    ]
    neck = [(0.115, 1.3, 0.36), (0.1, 1.52, 0.44), (0.08, 1.73, 0.51)]
    return join_parts(
        create_ellipsoid((0, 1.0, -0.06), (0.28, 0.28, 0.54), rotation=(-10, 0, 0)),
        create_tube([(0, 1.08, 0.27), (0, 2.0, 0.6)], 0.17, 0.09),
        create_ellipsoid((0, 1.62, 0.34), (0.025, 0.45, 0.05), BROWN, (23, 0, 0)),
        create_tube([(0, 2.05, 0.63), (0, 1.97, 0.88)], 0.155, 0.1),
        create_ellipsoid((0, 1.96, 0.91), (0.11, 0.095, 0.1), PALE_BODY),
        create_tube([(0, 1.0, -0.57), (0, 0.65, -0.7)], 0.025, 0.02),
        create_ellipsoid((0, 0.59, -0.71), (0.04, 0.09, 0.04), BROWN),
        _build_eyes((0.11, 2.1, 0.72), 0.05, 50),
        mirror_parts(
            create_cylinder((0.06, 2.15, 0.6), (0.08, 2.32, 0.57), 0.022),
            create_ellipsoid((0.08, 2.33, 0.57), 0.04, BROWN),
            create_ellipsoid((0.22, 2.15, 0.56), (0.11, 0.05, 0.03), rotation=(0, 15, 25)),
            *(create_tube([(0.14, 0.92, z), (0.18, 0.08, 1.15 * z)], 0.1, 0.055) for z in (0.25, -0.38)),
            *(create_cone((0.18, 0, z), (0.18, 0.1, z), 0.075, 0.06, BROWN) for z in (0.29, -0.44)),
            *(create_ellipsoid(spot, (0.045, 0.07, 0.08), BROWN) for spot in flank),
            *(create_ellipsoid(spot, (0.04, 0.07, 0.06), BROWN) for spot in neck),
        ),
    )


def build_rabbit() -> Part:
    return join_parts(
        create_ellipsoid((0, 0.48, -0.12), (0.42, 0.47, 0.54)),
        create_ellipsoid((0, 0.58, 0.18), (0.3, 0.38, 0.3)),
        create_ellipsoid((0, 1.04, 0.32), (0.32, 0.3, 0.35)),
        create_ellipsoid((0, 1.03, 0.68), (0.045, 0.035, 0.03), BLACK),
        create_ellipsoid((0, 0.87, 0.64), (0.04, 0.055, 0.02), WHITE),
        create_ellipsoid((0, 0.3, -0.7), 0.17, WHITE),
        _build_eyes((0.17, 1.13, 0.57), 0.065, 38),
        mirror_parts(
            create_ellipsoid((0.07, 0.96, 0.6), 0.09, WHITE),
            create_ellipsoid((0.17, 1.6, 0.18), (0.115, 0.42, 0.07), BODY, (-12, 30, -10)),
            create_ellipsoid((0.19, 1.6, 0.215), (0.065, 0.32, 0.05), WHITE, (-12, 30, -10)),
            create_ellipsoid((0.3, 0.3, -0.18), (0.2, 0.29, 0.33)),
            create_ellipsoid((0.37, 0.08, 0.08), (0.11, 0.08, 0.28)),
            create_tube([(0.15, 0.5, 0.32), (0.14, 0.1, 0.4)], 0.1, 0.075),
            create_ellipsoid((0.14, 0.06, 0.46), (0.085, 0.06, 0.12), WHITE),
        ),
    )


def build_pig() -> Part:
    curl = [(0.08 * np.sin(a), 0.88 - 0.08 * np.cos(a), -0.76 - 0.026 * a) for a in np.linspace(0, 8, 9)]
    return join_parts(
        create_ellipsoid((0, 0.66, -0.08), (0.52, 0.48, 0.72)),
        create_ellipsoid((0, 0.76, 0.52), (0.41, 0.39, 0.37)),
        create_cylinder((0, 0.69, 0.8), (0, 0.69, 1.02), 0.17, PALE_BODY),
        create_tube(curl, 0.035, 0.025),
        _build_eyes((0.19, 0.91, 0.8), 0.06),
        mirror_parts(
            create_ellipsoid((0.065, 0.69, 1.02), (0.032, 0.052, 0.015), BLACK),
            _build_ear((0.23, 1.0, 0.54), 0.18, 0.32, 28),
            *(create_cone((0.27, 0.07, z), (0.26, 0.5, z), 0.1, 0.17) for z in (0.3, -0.44)),
            *(create_cylinder((0.27, 0, z), (0.27, 0.08, z), 0.1, BROWN) for z in (0.3, -0.44)),
        ),
    )


def build_fish() -> Part:
    return join_parts(
        create_ellipsoid((0, 0.7, 0.15), (0.3, 0.5, 0.78)),
        *(
            create_ellipsoid((0, 0.7, z), (0.3 * s, 0.5 * s, 0.2), WHITE)
            for z, s in [(0.25, 1.035), (-0.15, 0.965)]
        ),
        *(
            create_ellipsoid((0, 0.7 + 0.2 * s, -0.82), (0.05, 0.16, 0.4), rotation=(42 * s, 0, 0))
            for s in (-1, 1)
        ),
        create_ellipsoid((0, 1.14, 0.0), (0.035, 0.22, 0.42), DARK_BODY, (12, 0, 0)),
        create_ellipsoid((0, 0.24, -0.1), (0.03, 0.13, 0.26), DARK_BODY, (-30, 0, 0)),
        *(create_ellipsoid((0, y, 0.9), (0.1, 0.04, 0.07), PALE_BODY) for y in (0.59, 0.66)),
        _build_eyes((0.18, 0.82, 0.65), 0.11, 58),
        mirror_parts(create_ellipsoid((0.38, 0.55, 0.2), (0.03, 0.12, 0.22), DARK_BODY, (-20, -38, 0))),
    )


def build_turtle() -> Part:
    def build_plate(tilt: float, azimuth: float) -> Part:
        return transform_part(
            create_ellipsoid((0, 0.92, 0), (0.36, 0.12, 0.36), BODY), rotation=(tilt, azimuth, 0)
        )

    plates = join_parts(build_plate(0, 0), *(build_plate(53, azimuth) for azimuth in range(0, 360, 60)))
    return join_parts(
        transform_part(
            create_dome((0, 0, 0), (1, 1, 1), DARK_BODY) + plates, (0, 0.27, 0), (0.6, 0.56, 0.72)
        ),
        create_ellipsoid((0, 0.26, 0), (0.67, 0.08, 0.79), TAN),
        create_tube([(0, 0.28, 0.6), (0, 0.5, 0.92)], 0.15, 0.14),
        create_ellipsoid((0, 0.57, 1.0), (0.21, 0.2, 0.25)),
        create_ellipsoid((0, 0.5, 1.15), (0.12, 0.014, 0.095), BLACK),
        create_cone((0, 0.22, -0.7), (0, 0.13, -1.03), 0.09, 0.01),
        _build_eyes((0.125, 0.65, 1.13), 0.06, 42),
        mirror_parts(
            *(create_tube([(0.42, 0.2, z), (0.58, 0.11, 1.3 * z)], 0.13, 0.135) for z in (0.42, -0.42))
        ),
    )


def build_dog() -> Part:
    return join_parts(
        create_tube([(0, 0.7, 0.2), (0, 0.7, -0.48)], 0.3, 0.26),
        create_tube([(0, 0.78, 0.26), (0, 1.1, 0.45)], 0.21, 0.18),
        create_cylinder((0, 0.95, 0.36), (0, 1.01, 0.395), 0.22, BLACK),
        create_ellipsoid((0, 1.25, 0.5), (0.29, 0.28, 0.3)),
        create_tube([(0, 1.17, 0.66), (0, 1.16, 0.86)], 0.155, 0.13, PALE_BODY),
        create_ellipsoid((0, 1.22, 0.98), (0.07, 0.055, 0.05), BLACK),
        create_ellipsoid((0, 1.01, 0.87), (0.055, 0.085, 0.025), DARK_BODY, (-25, 0, 0)),
        create_tube([(0, 0.82, -0.64), (0, 1.0, -0.84), (0, 1.24, -0.88)], 0.075, 0.04),
        _build_eyes((0.125, 1.36, 0.73), 0.06),
        mirror_parts(
            create_ellipsoid((0.32, 1.19, 0.44), (0.065, 0.26, 0.14), BROWN, (5, 0, 14)),
            create_tube([(0.18, 0.62, 0.25), (0.19, 0.1, 0.28)], 0.125, 0.085),
            create_tube([(0.17, 0.62, -0.48), (0.2, 0.32, -0.6), (0.2, 0.1, -0.58)], 0.16, 0.08),
            *(create_ellipsoid((0.195, 0.07, z), (0.1, 0.075, 0.145), WHITE) for z in (0.33, -0.53)),
        ),
    )


def build_cat() -> Part:
    tail = [(0, 0.68, -0.58), (0, 0.8, -0.78), (0, 1.02, -0.86), (0, 1.24, -0.8), (0, 1.38, -0.88)]
    return join_parts(
        create_tube([(0, 0.6, 0.2), (0, 0.6, -0.42)], 0.245, 0.245),
        create_ellipsoid((0, 0.68, 0.35), (0.16, 0.22, 0.14), WHITE),
        create_ellipsoid((0, 1.02, 0.44), (0.35, 0.29, 0.29)),
        create_ellipsoid((0, 0.99, 0.745), (0.04, 0.03, 0.025), BLACK),
        create_tube(tail, 0.065, 0.055),
        _build_eyes((0.14, 1.08, 0.68), 0.075, 24),
        mirror_parts(
            _build_ear((0.18, 1.18, 0.42), 0.16, 0.32, 18),
            create_ellipsoid((0.06, 0.93, 0.68), (0.085, 0.065, 0.07), WHITE),
            *(create_cylinder((0.1, 0.94, 0.73), (0.48, y, 0.71), 0.008, BLACK) for y in (0.85, 0.94, 1.03)),
            create_tube([(0.14, 0.55, 0.24), (0.14, 0.08, 0.28)], 0.1, 0.065),
            create_tube([(0.14, 0.54, -0.42), (0.16, 0.27, -0.52), (0.16, 0.08, -0.5)], 0.145, 0.06),
            *(create_ellipsoid((0.15, 0.055, z), (0.08, 0.06, 0.11), WHITE) for z in (0.32, -0.46)),
        ),
    )


ANIMALS = {
    "duck": build_duck,
    "penguin": build_penguin,
    "elephant": build_elephant,
    "giraffe": build_giraffe,
    "rabbit": build_rabbit,
    "pig": build_pig,
    "fish": build_fish,
    "turtle": build_turtle,
    "dog": build_dog,
    "cat": build_cat,
}
