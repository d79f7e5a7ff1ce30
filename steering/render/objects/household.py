"""A house and household objects."""

import numpy as np

from steerscope.steering.render.materials import BLACK, BROWN, DARK_BODY, GLASS, PALE_BODY, STEEL, WHITE
from steerscope.steering.render.primitives import (
    Part,
    create_box,
    create_cone,
    create_cylinder,
    create_dome,
    create_ellipsoid,
    create_prism,
    create_rounded_box,
    create_tube,
    join_parts,
    mirror_parts,
    transform_part,
)


def build_chair() -> Part:
    return join_parts(
        create_box((0, 0.82, 0.02), (0.46, 0.05, 0.46)),
        create_rounded_box((0, 0.9, 0.06), (0.39, 0.05, 0.38), PALE_BODY),
        create_rounded_box((0, 1.57, -0.42), (0.33, 0.19, 0.05), WHITE, (-6, 0, 0)),
        create_rounded_box((0, 1.58, -0.48), (0.46, 0.27, 0.06), rotation=(-6, 0, 0)),
        *(create_box((x, 1.26, -0.44), (0.05, 0.42, 0.025), rotation=(-6, 0, 0)) for x in (-0.2, 0, 0.2)),
        mirror_parts(
            *(create_box((0.39, 0.4, z), (0.05, 0.4, 0.05)) for z in (0.4, -0.39)),
            create_box((0.39, 1.26, -0.44), (0.05, 0.46, 0.05), rotation=(-6, 0, 0)),
            create_box((0.39, 0.32, 0), (0.03, 0.03, 0.38)),
        ),
    )


def build_sofa() -> Part:
    return join_parts(
        create_box((0, 0.27, 0), (0.92, 0.14, 0.43), DARK_BODY),
        create_rounded_box((0, 0.6, -0.39), (0.93, 0.47, 0.11)),
        create_rounded_box((0.53, 0.77, 0.04), (0.2, 0.2, 0.06), WHITE, (-22, -22, 0)),
        mirror_parts(
            create_rounded_box((0.395, 0.49, 0.12), (0.385, 0.1, 0.38)),
            create_rounded_box((0.395, 0.85, -0.2), (0.385, 0.3, 0.11), rotation=(-10, 0, 0)),
            create_box((0.91, 0.4, 0.02), (0.12, 0.27, 0.45)),
            create_cylinder((0.93, 0.67, -0.44), (0.93, 0.67, 0.49), 0.16),
            *(create_cone((0.88, 0, z), (0.88, 0.15, z), 0.035, 0.06, BROWN) for z in (0.36, -0.38)),
        ),
    )


def build_teapot() -> Part:
    angles = np.radians(np.linspace(-115, 115, 11))
    handle = [(0.0, 0.58 + 0.3 * np.sin(a), -0.7 - 0.32 * np.cos(a)) for a in angles]
    return join_parts(
        create_ellipsoid((0, 0.53, 0), (0.66, 0.52, 0.66)),
        create_cone((0, 0, 0), (0, 0.12, 0), 0.4, 0.36),
        create_cylinder((0, 0.92, 0), (0, 0.99, 0), 0.37, WHITE),
        create_dome((0, 0.99, 0), (0.33, 0.14, 0.33)),
        create_ellipsoid((0, 1.19, 0), 0.09, WHITE),
        create_tube([(0, 0.4, 0.54), (0, 0.52, 0.78), (0, 0.8, 0.9)], 0.18, 0.095),
        create_cone((0, 0.8, 0.9), (0, 0.97, 1.07), 0.095, 0.08),
        create_cylinder((0, 0.94, 1.04), (0, 0.98, 1.08), 0.1, WHITE),
        create_cylinder((0, 0.97, 1.07), (0, 0.985, 1.085), 0.06, BLACK),
        create_tube(handle, 0.06, 0.065, WHITE),
    )


def build_camera() -> Part:
    return join_parts(
        transform_part(create_rounded_box((0, 0.5, 0), (0.26, 0.5, 0.82)), rotation=(0, 90, 0)),
        transform_part(
            create_prism([(-0.33, 0.98), (0.33, 0.98), (0.19, 1.24), (-0.19, 1.24)], 0.24),
            rotation=(0, 90, 0),
        ),
        create_tube([(-0.62, 0.24, 0.18), (-0.62, 0.72, 0.18)], 0.17, 0.17, DARK_BODY),
        create_cylinder((0, 0.49, 0.2), (0, 0.49, 0.34), 0.42, STEEL),
        create_cylinder((0, 0.49, 0.3), (0, 0.49, 0.62), 0.37),
        create_cylinder((0, 0.49, 0.6), (0, 0.49, 0.8), 0.39, BLACK),
        create_cylinder((0, 0.49, 0.8), (0, 0.49, 0.81), 0.3, STEEL),
        create_ellipsoid((0, 0.49, 0.8), (0.27, 0.27, 0.1), GLASS),
        create_box((0, 1.1, 0.24), (0.14, 0.055, 0.02), WHITE),
        create_ellipsoid((0.6, 0.8, 0.26), (0.07, 0.07, 0.03), WHITE),
        create_cylinder((-0.52, 0.98, 0), (-0.52, 1.1, 0), 0.1, STEEL),
        create_cylinder((0.52, 0.98, 0), (0.52, 1.07, 0), 0.14, BLACK),
        create_box((0.14, 0.48, -0.26), (0.42, 0.29, 0.02), GLASS),
        create_box((0, 1.09, -0.26), (0.12, 0.07, 0.04), BLACK),
        *(create_ellipsoid((-0.55, y, -0.26), (0.06, 0.06, 0.03), WHITE) for y in (0.28, 0.48, 0.68)),
    )


def build_house() -> Part:
    window = join_parts(
        create_box((0, 0, 0), (0.17, 0.19, 0.02), WHITE),
        *(
            create_box((x, y, 0.01), (0.06, 0.07, 0.02), GLASS)
            for x in (-0.075, 0.075)
            for y in (-0.085, 0.085)
        ),
    )
    gable = create_prism([(-0.7, 0), (0.7, 0), (0.7, 0.9), (0, 1.46), (-0.7, 0.9)], 0.6)
    return join_parts(
        transform_part(gable, rotation=(0, 90, 0)),
        create_box((0.4, 1.36, -0.3), (0.1, 0.24, 0.1)),
        create_box((0.4, 1.61, -0.3), (0.125, 0.03, 0.125), STEEL),
        transform_part(window, (0, 0.95, -0.6), rotation=(0, 180, 0)),
        create_box((0, 0.36, 0.6), (0.19, 0.32, 0.02), WHITE),
        create_box((0, 0.35, 0.61), (0.15, 0.29, 0.02), BROWN),
        create_ellipsoid((0.09, 0.35, 0.64), 0.025, STEEL),
        create_box((0, 0.04, 0.76), (0.3, 0.04, 0.17), STEEL),
        create_cylinder((0, 1.12, 0.6), (0, 1.12, 0.62), 0.12, WHITE),
        create_cylinder((0, 1.12, 0.6), (0, 1.12, 0.63), 0.085, GLASS),
        mirror_parts(
            create_box((0.4, 1.18, 0), (0.54, 0.04, 0.69), DARK_BODY, (0, 0, -38.7)),
            create_box((0.14, 0.76, 0.74), (0.17, 0.022, 0.16), WHITE, (0, 0, -30)),
            create_cylinder((0.25, 0.05, 0.86), (0.25, 0.7, 0.86), 0.025, WHITE),
            transform_part(window, (0.48, 0.52, 0.6)),
            transform_part(window, (0.7, 0.5, 0), rotation=(0, 90, 0)),
        ),
    )


def build_robot() -> Part:
    return join_parts(
        create_box((0, 0.98, 0), (0.38, 0.36, 0.26)),
        create_cylinder((0, 1.3, 0), (0, 1.45, 0), 0.11, STEEL),
        create_box((0, 1.66, 0.02), (0.32, 0.24, 0.25)),
        create_cylinder((0, 1.9, 0), (0, 2.08, 0), 0.018, STEEL),
        create_ellipsoid((0, 2.11, 0), 0.06),
        create_box((0, 1.52, 0.27), (0.15, 0.03, 0.015), BLACK),
        create_box((0, 1.08, 0.26), (0.22, 0.13, 0.02), GLASS),
        *(create_ellipsoid((x, 0.8, 0.26), 0.05, WHITE) for x in (-0.16, 0, 0.16)),
        create_box((0, 1.0, -0.33), (0.25, 0.25, 0.1), DARK_BODY),
        mirror_parts(
            create_ellipsoid((0.14, 1.71, 0.27), (0.095, 0.095, 0.05), WHITE),
            create_ellipsoid((0.14, 1.71, 0.31), (0.045, 0.045, 0.025), BLACK),
            create_cylinder((0.3, 1.66, 0), (0.39, 1.66, 0), 0.09, STEEL),
            create_ellipsoid((0.46, 1.21, 0), 0.13),
            create_tube([(0.48, 1.2, 0), (0.56, 0.9, 0.02)], 0.07, 0.07, STEEL),
            create_tube([(0.56, 0.9, 0.02), (0.56, 0.9, 0.36)], 0.095, 0.1),
            *(create_box((0.56, y, 0.5), (0.05, 0.025, 0.09), STEEL) for y in (0.83, 0.97)),
            create_cylinder((0.2, 0.4, 0), (0.2, 0.65, 0), 0.09, STEEL),
            create_box((0.2, 0.3, 0), (0.13, 0.17, 0.13)),
            create_rounded_box((0.2, 0.08, 0.11), (0.16, 0.08, 0.28)),
        ),
    )


HOUSEHOLD = {
    "chair": build_chair,
    "sofa": build_sofa,
    "teapot": build_teapot,
    "camera": build_camera,
    "house": build_house,
    "robot": build_robot,
}
