"""From a scene to its image: camera, shading and shadow."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from steerscope.steering.render import raycast
from steerscope.steering.render.environment import Environment
from steerscope.steering.render.materials import RGB
from steerscope.steering.render.objects import build_object
from steerscope.steering.render.primitives import Array, Part, create_transform
from steerscope.steering.render.scene import COLORS, Scene

CAMERA_DISTANCE = 5.0  # From the camera to the object's center, in bounding radii.
UP = np.array([0.0, 1.0, 0.0])
SUPERSAMPLING = 3
SHADOW_RESOLUTION = 96  # Shadows are blurred, so a coarse grid is enough.


def render_scene(scene: Scene, resolution: int = 384) -> Image.Image:
    """`scene` as a square RGB image, `resolution` pixels a side. The result is deterministic."""
    if resolution < 1:
        raise ValueError(f"resolution must be at least 1, got {resolution}.")
    part, environment = build_object(scene.object), Environment.from_seed(scene.setting, scene.wild)
    pitch = create_transform(rotation=(environment.camera_elevation, 0, 0))
    to_view = pitch @ create_transform(rotation=(0, -scene.yaw, 0))
    zoom, offset = scene.size * environment.zoom, environment.compute_offset(scene.size)
    to_screen = _create_projection(zoom, offset) @ to_view
    light_rotation = -environment.light_elevation, environment.light_azimuth + scene.yaw, 0
    light = create_transform(rotation=light_rotation)[:3, 2]

    cast_shadow = _render_shadow(part, to_screen, light, 0.035 * scene.size, resolution)
    contact_shadow = _render_shadow(part, to_screen, UP, 0.025 * scene.size, resolution)
    illumination = (1 - 0.26 * environment.light_strength * cast_shadow) * (1 - 0.34 * contact_shadow)
    background = _to_uint8(environment.render_background(resolution) * illumination)
    image = Image.merge("RGB", [Image.fromarray(band) for band in background])

    color, key_light = environment.apply_fade(COLORS[scene.color]), environment.light_strength * light
    foreground = _render_object(part, color, to_screen, to_view[2, :3], key_light, SUPERSAMPLING * resolution)
    foreground = foreground.reduce(SUPERSAMPLING)
    image.paste(foreground, mask=foreground)
    return image


def _create_projection(size: float, offset: tuple[float, float]) -> Array:
    """Perspective in which the unit sphere spans `size` of the frame.

    Size is a zoom and the offset a shift of the frame, so neither changes the view of the object.
    """
    zoom = size * np.sqrt(CAMERA_DISTANCE**2 - 1)
    matrix = np.array([[zoom, 0, 0, 0], [0, -zoom, 0, 0], [0, 0, -zoom, 0], [0, 0, -1, CAMERA_DISTANCE]])
    return np.asarray(create_transform((*offset, 0)) @ matrix)


def _render_object(
    part: Part, color: RGB, to_screen: Array, eye: Array, key_light: Array, resolution: int
) -> Image.Image:
    """The shaded object on a transparent background."""
    hits = raycast.cast_rays(part, to_screen, resolution)
    covered = np.flatnonzero(hits.solid >= 0)
    covered = covered[np.argsort(hits.solid.flat[covered], kind="stable")]
    counts = np.bincount(hits.solid.flat[covered], minlength=len(part))

    centers, depth = raycast.compute_pixel_centers(resolution), hits.depth.ravel()[covered]
    rows, columns = np.divmod(covered, resolution)
    screen = np.stack([centers[columns], centers[rows], depth, np.ones_like(depth)])
    points = np.linalg.inv(to_screen).astype(np.float32) @ screen
    groups = np.split(points / points[3], np.cumsum(counts)[:-1], axis=1)
    normal = np.hstack(list(map(raycast.compute_normals, part, groups)))
    solid_albedos = np.array([solid.material.compute_albedo(color) for solid in part], np.float32)
    albedo = np.repeat(solid_albedos.T, counts, axis=1)

    rgba = np.zeros((resolution * resolution, 4), np.uint8)
    rgba[covered, :3], rgba[covered, 3] = _to_uint8(_compute_shading(albedo, normal, eye, key_light)).T, 255
    return Image.fromarray(rgba.reshape(resolution, resolution, 4))


def _compute_shading(albedo: Array, normal: Array, eye: Array, key_light: Array) -> Array:
    """Sky, key and fill light and a highlight. All are white, so no environment shifts the object's hue."""
    halfway = eye + key_light / raycast.compute_norms(key_light)
    directions = np.array([key_light, eye, halfway / raycast.compute_norms(halfway)], np.float32)
    to_key, to_eye, to_halfway = np.maximum(directions @ normal, 0)
    diffuse = 0.17 + 0.08 * normal[1] + 0.58 * to_key + 0.33 * to_eye
    highlight = 0.38 * np.exp(60 * (to_halfway - 1)) + 0.10 * (1 - to_eye) ** 4
    color = np.minimum(albedo * np.sqrt(np.minimum(diffuse, 1.05)), 1)  # The root approximates sRGB's gamma.
    return np.asarray(color + (1 - color) * highlight)


def _render_shadow(part: Part, to_screen: Array, light: Array, blur: float, resolution: int) -> Array:
    """The soft shadow (row, column) on the floor, from 0 to 1, fainter for higher solids."""
    height = np.array([0, 1, 0, -min(solid.hull[:, 1].min() for solid in part)])
    to_shadow = to_screen @ (np.eye(4) - np.outer(np.append(light / light[1], 0), height))
    to_shadow[2] = CAMERA_DISTANCE * height  # Flattening loses depth, so height replaces it.
    darkness = np.exp(-0.8 * raycast.cast_rays(part, to_shadow, SHADOW_RESOLUTION).depth)
    radius = blur * SHADOW_RESOLUTION
    shadow = Image.fromarray(_to_uint8(darkness)).filter(ImageFilter.GaussianBlur((radius, 0.45 * radius)))
    return np.asarray(shadow.resize((resolution, resolution), Image.Resampling.BICUBIC), np.float32) / 255


def _to_uint8(values: Array) -> NDArray[np.uint8]:
    return np.asarray(255 * values.clip(0, 1) + 0.5, np.uint8)
