"""Vehicles. Lamps and a windscreen mark the front."""

from steerscope.steering.render.materials import BLACK, BODY, BROWN, DARK_BODY, GLASS, STEEL, WHITE, Material
from steerscope.steering.render.primitives import (
    Part,
    clip_part,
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


def _build_wheels(x: float, z: float, radius: float, width: float = 0.16, hub: Material = STEEL) -> Part:
    return mirror_parts(
        create_cylinder((x - width, radius, z), (x, radius, z), radius, BLACK),
        create_ellipsoid((x, radius, z), (0.04, 0.58 * radius, 0.58 * radius), hub),
    )


def _build_lamps(x: float, y: float, z: float, radius: float) -> Part:
    return mirror_parts(create_ellipsoid((x, y, z), (radius, radius, 0.5 * radius), WHITE))


def build_car() -> Part:
    return join_parts(
        create_prism(
            [(-1, 0.17), (1.05, 0.17), (1.05, 0.44), (0.92, 0.52), (0.4, 0.58), (-0.93, 0.58), (-1, 0.5)],
            0.46,
        ),
        create_prism([(-0.82, 0.56), (0.46, 0.56), (0.14, 0.94), (-0.56, 0.94)], 0.41),
        create_prism([(-0.14, 0.61), (0.33, 0.61), (0.11, 0.87), (-0.14, 0.87)], 0.42, GLASS),
        create_prism([(-0.69, 0.61), (-0.21, 0.61), (-0.21, 0.87), (-0.51, 0.87)], 0.42, GLASS),
        create_prism([(-0.8, 0.61), (0.435, 0.61), (0.2, 0.89), (-0.61, 0.89)], 0.35, GLASS),
        create_box((0, 0.36, 1.05), (0.17, 0.055, 0.015), BLACK),
        _build_lamps(0.32, 0.37, 1.05, 0.085),
        *(create_tube([(-0.42, 0.22, z), (0.42, 0.22, z)], 0.05, 0.05, STEEL) for z in (1.06, -1.01)),
        mirror_parts(
            create_box((0.33, 0.43, -1), (0.08, 0.035, 0.015), BROWN),
            create_ellipsoid((0.49, 0.63, 0.33), (0.07, 0.045, 0.03)),
        ),
        _build_wheels(0.5, 0.62, 0.22),
        _build_wheels(0.5, -0.58, 0.22),
    )


def build_truck() -> Part:
    return join_parts(
        create_box((0, 0.28, 0), (0.36, 0.07, 1.1), BLACK),
        create_box((0, 0.84, -0.42), (0.47, 0.45, 0.73)),
        create_prism([(0.38, 0.25), (1.15, 0.25), (1.15, 0.66), (1.0, 1.05), (0.38, 1.05)], 0.43),
        create_prism([(0.58, 0.69), (1.05, 0.69), (0.94, 0.97), (0.58, 0.97)], 0.44, GLASS),
        create_prism([(0.8, 0.69), (1.152, 0.69), (1.04, 0.98), (0.8, 0.98)], 0.36, GLASS),
        create_box((0, 0.48, 1.15), (0.18, 0.1, 0.02), STEEL),
        create_rounded_box((0, 0.27, 1.15), (0.46, 0.06, 0.06), STEEL),
        _build_lamps(0.31, 0.47, 1.15, 0.08),
        create_box((0, 0.72, -0.42), (0.478, 0.045, 0.68), WHITE),
        mirror_parts(create_box((0.22, 0.84, -1.15), (0.2, 0.39, 0.02), DARK_BODY)),
        mirror_parts(create_cylinder((0.07, 0.5, -1.18), (0.07, 1.18, -1.18), 0.015, STEEL)),
        mirror_parts(create_box((0.5, 0.8, 0.98), (0.04, 0.08, 0.02), BLACK)),
        *(_build_wheels(0.48, z, 0.21) for z in (0.74, -0.36, -0.83)),
    )


def build_bus() -> Part:
    return join_parts(
        create_box((0, 0.6, 0), (0.42, 0.43, 1.2)),
        create_rounded_box((0, 1.03, 0), (0.39, 0.05, 1.16)),
        *(create_box((0, 0.78, z), (0.43, 0.14, 0.14), GLASS) for z in (-0.97, -0.63, -0.29, 0.05, 0.39)),
        create_box((0, 0.58, 0.99), (0.43, 0.34, 0.13), GLASS),
        create_box((0, 0.78, 0.7), (0.43, 0.14, 0.11), GLASS),
        create_box((0, 0.53, -0.17), (0.428, 0.025, 0.98), WHITE),
        create_box((0, 0.7, 1.2), (0.36, 0.18, 0.015), GLASS),
        create_box((0, 0.945, 1.2), (0.22, 0.035, 0.015), WHITE),
        create_box((0, 0.37, 1.2), (0.14, 0.05, 0.015), BLACK),
        _build_lamps(0.29, 0.37, 1.2, 0.075),
        create_box((0, 0.83, -1.2), (0.25, 0.09, 0.015), GLASS),
        *(create_box((0, y, -1.2), (0.22, 0.015, 0.015), BLACK) for y in (0.4, 0.47, 0.54)),
        *(create_rounded_box((0, 0.21, z), (0.44, 0.05, 0.05), STEEL) for z in (1.2, -1.2)),
        mirror_parts(create_box((0.5, 0.78, 1.2), (0.04, 0.09, 0.02), BLACK)),
        _build_wheels(0.46, 0.6, 0.2),
        _build_wheels(0.46, -0.7, 0.2),
    )


def build_tractor() -> Part:
    return join_parts(
        create_rounded_box((0, 0.62, 0.42), (0.26, 0.24, 0.55)),
        create_box((0, 0.66, -0.42), (0.36, 0.3, 0.38)),
        create_box((0, 1.17, -0.42), (0.31, 0.23, 0.32), GLASS),
        mirror_parts(*(create_box((0.31, 1.17, z), (0.04, 0.24, 0.04)) for z in (-0.1, -0.74))),
        create_rounded_box((0, 1.44, -0.41), (0.41, 0.05, 0.44)),
        create_box((0, 0.6, 0.97), (0.16, 0.14, 0.02), BLACK),
        _build_lamps(0.25, 0.78, 0.94, 0.08),
        create_cylinder((0.14, 0.8, 0.55), (0.14, 1.3, 0.55), 0.04, STEEL),
        create_cylinder((-0.4, 0.27, 0.68), (0.4, 0.27, 0.68), 0.1, DARK_BODY),
        create_box((0, 0.4, -0.88), (0.06, 0.03, 0.14), STEEL),
        mirror_parts(create_rounded_box((0.48, 1.0, -0.45), (0.16, 0.035, 0.3))),
        _build_wheels(0.64, -0.45, 0.48, 0.26, BODY),
        _build_wheels(0.48, 0.68, 0.27, 0.18, BODY),
    )


def build_train() -> Part:
    return join_parts(
        create_box((0, 0.38, -0.03), (0.38, 0.07, 0.95), DARK_BODY),
        create_cylinder((0, 0.74, -0.3), (0, 0.74, 0.85), 0.32),
        *(create_cylinder((0, 0.74, z), (0, 0.74, z + 0.04), 0.33, STEEL) for z in (0.0, 0.36)),
        create_ellipsoid((0, 0.74, 0.85), (0.26, 0.26, 0.1), BLACK),
        create_ellipsoid((0, 0.74, 0.94), (0.1, 0.1, 0.05), WHITE),
        create_cone((0, 1.0, 0.62), (0, 1.42, 0.62), 0.08, 0.17, BLACK),
        create_tube([(0, 1.0, 0.2), (0, 1.1, 0.2)], 0.11, 0.11),
        create_box((0, 0.86, -0.62), (0.39, 0.43, 0.33)),
        create_rounded_box((0, 1.33, -0.62), (0.45, 0.05, 0.42), DARK_BODY),
        create_box((0, 1.04, -0.62), (0.4, 0.15, 0.19), GLASS),
        mirror_parts(create_box((0.21, 1.13, -0.62), (0.1, 0.09, 0.34), GLASS)),
        create_prism([(0.85, 0.4), (0.95, 0.4), (1.25, 0.08), (0.85, 0.08)], 0.36),
        _build_wheels(0.47, -0.58, 0.33, 0.1, BODY),
        *(_build_wheels(0.45, z, 0.2, 0.1, BODY) for z in (0.08, 0.55)),
        mirror_parts(create_cylinder((0.51, 0.24, -0.58), (0.51, 0.2, 0.55), 0.025, STEEL)),
    )


def build_airplane() -> Part:
    wing = create_prism([(0.42, 0), (-0.18, 0), (-0.42, 1.2), (-0.2, 1.2)], 0.035)
    return join_parts(
        create_cylinder((0, 0.5, -0.35), (0, 0.5, 0.65), 0.22),
        create_ellipsoid((0, 0.5, 0.65), (0.22, 0.22, 0.46)),
        create_tube([(0, 0.5, -0.35), (0, 0.6, -1.1)], 0.22, 0.07),
        create_ellipsoid((0, 0.6, 0.83), (0.155, 0.1, 0.17), GLASS),
        create_prism([(-0.6, 0.65), (-1.1, 0.62), (-1.22, 1.18), (-1.02, 1.18)], 0.03),
        mirror_parts(
            transform_part(wing, (0, 0.42, 0.05), rotation=(0, 0, -83)),
            transform_part(wing, (0, 0.6, -0.95), (0.8, 0.42, 0.5), (0, 0, -83)),
            create_cone((0.52, 0.34, 0.0), (0.52, 0.34, 0.42), 0.08, 0.12, WHITE),
            create_ellipsoid((0.52, 0.34, 0.42), (0.09, 0.09, 0.02), BLACK),
            *(create_ellipsoid((0.195, 0.58, 0.15 * i), (0.025, 0.04, 0.04), WHITE) for i in range(-2, 5)),
        ),
    )


def build_helicopter() -> Part:
    return join_parts(
        create_ellipsoid((0, 0.58, 0.25), (0.4, 0.4, 0.62)),
        create_ellipsoid((0, 0.66, 0.52), (0.32, 0.27, 0.35), GLASS),
        create_ellipsoid((0, 0.92, 0.1), (0.18, 0.13, 0.3)),
        create_tube([(0, 0.66, -0.2), (0, 0.78, -1.15)], 0.18, 0.06),
        create_prism([(-0.98, 0.76), (-1.18, 0.7), (-1.3, 1.12), (-1.18, 1.12)], 0.03),
        create_box((0, 0.76, -0.9), (0.26, 0.015, 0.07)),
        create_cylinder((0, 1.0, 0.12), (0, 1.2, 0.12), 0.045, STEEL),
        create_ellipsoid((0, 1.2, 0.12), (0.1, 0.05, 0.1)),
        *(create_box((0, 1.18, 0.12), (1.0, 0.014, 0.05), BLACK, (0, angle, 0)) for angle in (45, -45)),
        *(create_box((0.06, 0.92, -1.2), (0.012, 0.22, 0.025), BLACK, (angle, 0, 0)) for angle in (45, -45)),
        mirror_parts(
            create_ellipsoid((0.34, 0.67, 0.12), (0.06, 0.13, 0.15), GLASS),
            create_tube([(0.36, 0.03, -0.25), (0.36, 0.03, 0.68), (0.36, 0.11, 0.82)], 0.03, 0.03, STEEL),
            *(create_cylinder((0.2, 0.32, z), (0.36, 0.03, z), 0.025, STEEL) for z in (0.0, 0.48)),
        ),
    )


def build_boat() -> Part:
    hull = clip_part(create_dome((0, 0.5, -0.55), (0.52, -0.56, 1.7)), z=-0.95)
    deck = clip_part(create_dome((0, 0.51, -0.55), (0.45, -0.2, 1.55), WHITE), z=-0.89)
    return join_parts(
        hull,
        deck,
        create_box((0, 0.64, -0.2), (0.3, 0.14, 0.52)),
        create_prism([(-0.12, 0.75), (0.3, 0.75), (0.22, 1.1), (-0.12, 1.1)], 0.26, WHITE),
        create_prism([(-0.04, 0.88), (0.2, 0.88), (0.17, 1.03), (-0.04, 1.03)], 0.27, GLASS),
        create_prism([(0.1, 0.88), (0.285, 0.88), (0.25, 1.03), (0.1, 1.03)], 0.2, GLASS),
        create_rounded_box((0, 1.12, 0.06), (0.3, 0.035, 0.25)),
        create_cylinder((0, 0.75, -0.42), (0, 1.22, -0.47), 0.14),
        create_cylinder((0, 1.2, -0.468), (0, 1.31, -0.48), 0.145, BLACK),
        create_cylinder((0, 0.5, 0.88), (0, 0.95, 0.88), 0.015, STEEL),
        create_prism([(0.88, 0.95), (0.88, 0.78), (0.64, 0.865)], 0.012),
        create_box((0, 0.12, -1.0), (0.02, 0.16, 0.09), STEEL),
        mirror_parts(
            *(create_ellipsoid((0.3, 0.65, z), (0.02, 0.06, 0.06), WHITE) for z in (-0.52, -0.2, 0.12))
        ),
    )


VEHICLES = {
    "car": build_car,
    "truck": build_truck,
    "bus": build_bus,
    "tractor": build_tractor,
    "train": build_train,
    "airplane": build_airplane,
    "helicopter": build_helicopter,
    "boat": build_boat,
}
