from collections import Counter
from dataclasses import asdict, replace

import numpy as np
import pytest

from steerscope.steering.render import (
    COLORS,
    HELD_OUT_OBJECTS,
    OBJECTS,
    SIZES,
    Scene,
    create_series,
    primitives,
    render_scene,
)
from steerscope.steering.render.raycast import (
    cast_rays,
    compute_entry_depth,
    compute_normals,
    compute_pixel_centers,
)


def render_array(scene, resolution=64):
    return np.asarray(render_scene(scene, resolution)) / 255


def compute_color_mask(scene):
    """The pixels that depend on the scene's color."""
    red, blue = (render_array(replace(scene, color=color)) for color in ("red", "blue"))
    return np.abs(red - blue).max(axis=-1) > 0.1


def compute_silhouette(scene, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "steerscope.steering.render.renderer._compute_shading", lambda albedo, *_: np.zeros_like(albedo)
        )
        black = render_array(scene)
        patch.setattr(
            "steerscope.steering.render.renderer._compute_shading", lambda albedo, *_: np.ones_like(albedo)
        )
        return (render_array(scene) != black).any(axis=-1)


SOLIDS = {
    "ellipsoid": (primitives.create_ellipsoid((0, 0, 0), 1), lambda x, y, z: x**2 + y**2 + z**2 <= 1),
    "dome": (
        primitives.create_dome((0, 0, 0), (1, -1, 1)),
        lambda x, y, z: (x**2 + y**2 + z**2 <= 1) & (y <= 0),
    ),
    "box": (primitives.create_box((0, 0, 0), (1, 1, 1)), lambda x, y, z: np.abs([x, y, z]).max(axis=0) <= 1),
    "cylinder": (
        primitives.create_cylinder((-1, 0, 0), (1, 0, 0), 0.5),
        lambda x, y, z: (np.hypot(y, z) <= 0.5) & (abs(x) <= 1),
    ),
    "cone": (
        primitives.create_cone((0, 0, 0), (0, 0, 1), 1, 0.1),
        lambda x, y, z: (np.hypot(x, y) <= 1 - 0.9 * z) & (z >= 0) & (z <= 1),
    ),
    "prism": (
        primitives.create_prism([(0, 0), (0, 1), (1, 0)], 1),
        lambda x, y, z: (abs(x) <= 1) & (y >= 0) & (z >= 0) & (y + z <= 1),
    ),
    "clipped": (
        primitives.clip_part(primitives.create_ellipsoid((0, 0, 0), 1), z=-0.3),
        lambda x, y, z: (x**2 + y**2 + z**2 <= 1) & (z >= -0.3),
    ),
}


@pytest.mark.parametrize("name", SOLIDS)
@pytest.mark.parametrize("rotation", [(0, 0, 0), (10, 170, 0), (25, 60, 10), (-70, 20, 130)])
def test_cast_rays_matches_ray_marching(name, rotation):
    part, is_inside = SOLIDS[name]
    perspective = np.eye(4)
    perspective[3, 2] = 0.2
    to_screen = perspective @ primitives.create_transform((0.1, -0.05, 0), (0.5, 0.4, 0.45), rotation)
    steps = np.linspace(-1.2, 1.2, 800)
    x, y, z = np.meshgrid(compute_pixel_centers(24), compute_pixel_centers(24), steps)
    points = np.tensordot(np.linalg.inv(to_screen), [x, y, z, np.ones_like(x)], 1)
    expected = np.where(is_inside(*points[:3] / points[3]), z, np.inf).min(axis=-1)

    depth = cast_rays(part, to_screen, 24).depth

    is_hit = np.isfinite(expected)
    assert is_hit.sum() > 5
    assert np.allclose(depth[is_hit], expected[is_hit], atol=steps[1] - steps[0])
    assert np.isfinite(depth[~is_hit]).sum() <= 2  # Marching can step over a grazed edge.


def test_cast_rays_bounding_box_loses_no_pixel():
    rng, centers = np.random.default_rng(0), compute_pixel_centers(200)
    for part, _ in SOLIDS.values():
        to_screen = primitives.create_transform(scale=0.5, rotation=rng.uniform(0, 360, 3))
        unclipped_depth = compute_entry_depth(
            part[0].apply_transform(to_screen), centers[None], centers[:, None]
        )
        assert np.array_equal(cast_rays(part, to_screen, 200).solid == 0, np.isfinite(unclipped_depth))


def test_cast_rays_returns_nearest_solid():
    near, far = primitives.create_ellipsoid((0, 0, -1), 0.5), primitives.create_ellipsoid((0, 0, 1), 0.5)
    assert cast_rays(near + far, np.eye(4), 5).solid[2, 2] == 0
    assert cast_rays(far + near, np.eye(4), 5).solid[2, 2] == 1


def test_normals_point_outward_and_blend_at_edge():
    side_cap_rim = np.array([[1, 0.5, 0, 1], [0, 1, 0, 1], [1, 1, 0, 1]]).T
    expected = np.array([[1, 0, 0], [0, 1, 0], [0.5**0.5, 0.5**0.5, 0]]).T
    assert np.allclose(
        compute_normals(primitives.create_cylinder((0, 0, 0), (0, 1, 0), 1)[0], side_cap_rim), expected
    )


def test_objects_hold_out_six_of_24():
    assert len(set(OBJECTS)) == 24
    assert len(set(HELD_OUT_OBJECTS) & set(OBJECTS)) == 6


def test_render_is_deterministic_for_setting():
    image = render_scene(Scene("cat", setting=7), 50)
    assert (image.mode, image.size) == ("RGB", (50, 50))
    assert image.tobytes() != render_scene(Scene("cat", setting=8), 50).tobytes()
    assert image.tobytes() == render_scene(Scene("cat", setting=7), 50).tobytes()


def test_render_faces_left_at_yaw_90():
    head = compute_color_mask(Scene("giraffe", yaw=90))[:20]
    assert head[:, :32].sum() > 5 * head[:, 32:].sum()


@pytest.mark.parametrize("name", OBJECTS)
def test_render_differs_between_opposite_views(name):
    for yaw in (0, 90):
        image, opposite = (render_array(Scene(name, 0.9, yaw + half_turn)) for half_turn in (0, 180))
        assert (np.abs(image - opposite).max(axis=-1) > 0.25).mean() > 0.02


@pytest.mark.parametrize("name", OBJECTS)
def test_render_largest_size_is_uncropped_and_colored(name, monkeypatch):
    for setting, yaw in enumerate((0, 50, 90, 215), start=4 * OBJECTS.index(name)):
        scene = Scene(name, SIZES[-1], yaw, setting=setting)
        mask = compute_silhouette(scene, monkeypatch)
        assert mask.sum() == mask[1:-1, 1:-1].sum()
        assert compute_color_mask(scene).sum() > 0.45 * mask.sum()


def test_render_area_is_quadratic_in_size(monkeypatch):
    areas = np.array([compute_silhouette(Scene("car", size), monkeypatch).sum() for size in SIZES])
    assert np.allclose(np.sqrt(areas / areas[-1]), np.divide(SIZES, SIZES[-1]), atol=0.04)


@pytest.mark.parametrize("color", COLORS)
def test_render_preserves_color_under_any_light(color):
    palette = np.array(list(COLORS.values()))
    palette /= np.linalg.norm(palette, axis=1, keepdims=True)
    for setting in range(5):
        scene = Scene("teapot", color=color, setting=setting)
        assert (
            list(COLORS)[np.argmax(palette @ render_array(scene)[compute_color_mask(scene)].mean(axis=0))]
            == color
        )


@pytest.mark.parametrize(
    ("attribute", "field", "length"), [("size", "size", 5), ("orientation", "yaw", 8), ("color", "color", 6)]
)
def test_series_varies_one_field(attribute, field, length):
    scenes = create_series(attribute, repeat_count=2)
    assert Counter(scene.object for scene in scenes) == dict.fromkeys(OBJECTS, 2 * length)
    assert all(scene.setting > 0 and scene.yaw % 45 > 0 for scene in scenes)
    for start in range(0, len(scenes), length):
        series = [asdict(scene) for scene in scenes[start : start + length]]
        distinct_counts = {key: len({scene[key] for scene in series}) for key in series[0]}
        assert distinct_counts == dict.fromkeys(series[0], 1) | {field: length}
    assert (
        scenes == create_series(attribute, repeat_count=2) != create_series(attribute, repeat_count=2, seed=1)
    )


def test_series_balances_colors_and_yaws():
    scenes = create_series("size", repeat_count=2)
    assert len(set(Counter(scene.color for scene in scenes).values())) == 1
    assert len(set(Counter(scene.yaw // 45 for scene in scenes).values())) == 1
    assert {scene.size for scene in create_series("color", repeat_count=1)} == set(SIZES[2:])


@pytest.mark.parametrize(
    "fields", [{"object": "yeti"}, {"color": "teal"}, {"size": 0}, {"yaw": float("nan")}, {"setting": -1}]
)
def test_scene_error_names_invalid_field(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        Scene(**{"object": "cat"} | fields)


def test_series_error_lists_attributes():
    with pytest.raises(ValueError, match="size, orientation, color"):
        create_series("weight", 1)
