"""Rendered heads with known labels, for the demo, the tests and the benchmarks."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

import dl3dmm
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.io.images import encode_image
from hpe_datasets.landmarks import NOSE_TIP
from hpe_datasets.readers.aflw2000 import AFLW_COUNT, AFLW_TO_IBUG
from hpe_datasets.readers.pose_para import EDGE_UNITS, IMAGE_SIDE_PX, NOSE_UNITS
from hpe_datasets.records import EDGE_MM

# Colours are BGR; a head's is a random mix of the two ends.
SKIN_BGR = np.array([(185, 208, 245), (58, 80, 122)])
_HAIR = np.array([(22, 22, 28), (70, 120, 165)])
IRIS_BGR = np.array([(25, 35, 55), (120, 90, 55)])
_HEAD_CENTRE_MM = np.array([0.0, -20.0, 100.0])
_FAR_EAR_HIDES_DEG = 15


@dataclass(frozen=True)
class Face:
    """A picture of one head, and the truth about it in zero-based pixels."""

    pixels: Array  # (h, w, 3) BGR
    euler_deg: Floats  # yaw, pitch, roll
    edge_px: float
    landmarks: Floats  # (68, 3): x, y and depth, which grows away from the camera

    @property
    def rotation(self) -> Floats:
        return angles_to_matrix(self.euler_deg)

    @property
    def nose_xy(self) -> Floats:
        return self.landmarks[NOSE_TIP, :2]


def near(points: Floats, targets: Floats, radius_mm: float) -> Floats:
    """1 within the radius of any target, fading to 0 a little beyond it."""
    distance = np.linalg.norm(points[:, None] - targets, axis=-1).min(axis=1)
    weight: Floats = ((1.4 - distance / radius_mm) / 0.6).clip(0, 1)
    return weight


@cache
def _features() -> Floats:
    """How much of each vertex is brow, lip, lash, eyeball and iris: (5, V)."""
    model = dl3dmm.builtin_head()
    points, marks = model.mean, model.mean_landmarks
    pupils = model.keypoints_of(points)[:2] - (0, 0, 2)
    brows = 0.9 * near(points, marks[17:27], 6)
    lips = near(points, marks[[*range(49, 54), *range(55, 68)]], 4.5)
    lashes = 0.6 * near(points, marks[36:48], 2.5)
    return np.stack([brows, lips, lashes, model.eyeball, model.eyeball * near(points, pupils, 6.5)])


def _colours(points: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Each vertex's colour, and how much of it is hair."""
    skin, hair, iris = (ends[0] + rng.random() * (ends[1] - ends[0]) for ends in (SKIN_BGR, _HAIR, IRIS_BGR))
    # The hairline runs from above the brows, over the ears, down to the nape.
    heights = (rng.uniform(-100, -85), -75, -55, -45, rng.uniform(5, 40))
    hairy = ((np.interp(points[:, 2], (35, 60, 95, 125, 150), heights) - points[:, 1]) / 8).clip(0, 1)
    colours = np.tile(skin, (len(points), 1))
    paints = (hair, hair, skin * (0.66, 0.6, 0.88), hair, np.array([228, 230, 235]), iris)
    for weight, paint in zip([hairy, *_features()], paints, strict=True):
        colours += weight[:, None] * (paint - colours)
    return colours, hairy


def draw_head(
    canvas: Array, euler_deg: ArrayLike, centre_xy: ArrayLike, edge_px: float, rng: np.random.Generator
) -> Face:
    """Render a random head onto a BGR canvas, around a point, at this pose and size."""
    model = dl3dmm.builtin_head()
    shape = model.shape(rng.normal(0, 0.35, model.n_components))
    colours, hairy = _colours(model.mean, rng)
    normals = dl3dmm.vertex_normals(shape, model.triangles)
    shape = shape + normals * hairy[:, None] * rng.uniform(2, 9)

    rotation = angles_to_matrix(euler_deg)
    vertices = (shape - _HEAD_CENTRE_MM) @ rotation.T * (edge_px / EDGE_MM) + np.append(centre_xy, 0)
    light = np.array([rng.uniform(-0.8, 0.8), rng.uniform(-0.8, 0.2), -1])
    shade = 0.38 + 0.68 * (normals @ rotation.T @ light / np.linalg.norm(light)).clip(0)
    # The neck fades out before its ragged end.
    opacity = ((model.mean[:, 1].max() - 14 - model.mean[:, 1]) / 10).clip(0, 1)
    attributes = np.column_stack([colours * shade[:, None], opacity])
    outside = model.triangles[(normals @ rotation[2])[model.triangles].min(axis=1) < 0.2]
    painted, _ = dl3dmm.rasterise(vertices, outside, attributes, (canvas.shape[1], canvas.shape[0]))
    alpha = painted[..., 3].copy()
    head = cv2.cvtColor(cv2.convertScaleAbs(painted), cv2.COLOR_BGRA2BGR)
    canvas[...] = cv2.blendLinear(head, canvas, alpha, 1 - alpha)
    return Face(canvas, np.asarray(euler_deg, float), edge_px, model.landmarks_of(vertices))


def keypoints_of(face: Face) -> Floats:
    """The five points (5, 2) of a generated face, without the ear of a head that is turned away from it."""
    nose = face.landmarks[dl3dmm.NOSE, :2]
    ears_mm = dl3dmm.mean_keypoints(dl3dmm.builtin_head())[3:]
    ears = nose + ears_mm @ angles_to_matrix(face.euler_deg)[:2].T * (face.edge_px / EDGE_MM)
    ears[face.euler_deg[0] * np.array([1, -1]) > _FAR_EAR_HIDES_DEG] = np.nan
    return np.vstack([dl3dmm.eye_centres(face.landmarks), nose, ears])


def backdrop(size_wh: tuple[int, int], rng: np.random.Generator) -> Array:
    """Soft random colours."""
    patches = rng.uniform(70, 190, 3) + rng.normal(0, 22, (5, 5, 1)) + rng.normal(0, 10, (5, 5, 3))
    return cv2.resize(patches.clip(0, 255).astype(np.uint8), size_wh, interpolation=cv2.INTER_CUBIC)


def random_faces(
    count: int, seed: int = 0, *, max_yaw_deg: float = 85, size_px: int = IMAGE_SIDE_PX
) -> Iterator[Face]:
    """Square pictures of varied heads. The same seed gives the same heads, whatever the count."""
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        euler_deg = rng.uniform(-1, 1, 3) * (max_yaw_deg, 30, 25)
        centre_xy = size_px * rng.uniform(0.44, 0.56, 2)
        face = draw_head(
            backdrop((size_px,) * 2, rng), euler_deg, centre_xy, size_px * rng.uniform(0.42, 0.6), rng
        )
        cv2.GaussianBlur(face.pixels, (3, 3), 0.6, face.pixels)
        yield face


def aflw2000_variables(face: Face, rng: np.random.Generator) -> dict[str, Array]:
    """A face's label as AFLW2000's .mat files hold it: one-based, with the origin counted from the bottom."""
    height, scale = len(face.pixels), face.edge_px / EDGE_UNITS
    origin = face.nose_xy + 1 - scale * (face.rotation @ NOSE_UNITS)[:2]
    yaw, pitch, roll = np.radians(face.euler_deg)
    # People place points with some error, and not on the far side of the face.
    points = face.landmarks[list(AFLW_TO_IBUG.values()), :2] + rng.normal(1, 0.005 * face.edge_px, (16, 2))
    side = np.sign(dl3dmm.builtin_head().mean_landmarks[list(AFLW_TO_IBUG.values()), 0].round())
    facing = face.rotation[2, 2] - 0.7 * side * face.rotation[2, 0]
    manual = np.tile([-1.0, height + 2], (AFLW_COUNT, 1))
    manual[list(AFLW_TO_IBUG)] = np.where((facing > 0)[:, None], points, manual[0])
    # The files also hold the fitted model's parameters. They are not read, but cost time to pass over.
    sizes = {"Illum_Para": (1, 10), "Color_Para": (1, 7), "Tex_Para": (199, 1), "Shape_Para": (199, 1)}
    unread = {name: rng.normal(size=size).astype(np.float32) for name, size in sizes.items()}
    return {
        "pt2d": manual.T,
        "roi": np.array([[1, 1, height, height]], np.int16),
        **unread,
        "Exp_Para": rng.normal(size=(29, 1)),
        "Pose_Para": np.array([[pitch, yaw, roll, origin[0], height + 1 - origin[1], 0, scale]], np.float32),
        "pt3d_68": (face.landmarks * (1, 1, -1) + (1, 1, 0)).T.astype(np.float32),
    }


def write_aflw2000(
    folder: str | os.PathLike[str],
    count: int,
    seed: int = 0,
    *,
    max_yaw_deg: float = 85,
    size_px: int = IMAGE_SIDE_PX,
) -> Path:
    """Write `random_faces` in AFLW2000's layout. `max_yaw_deg=180` gives the full range."""
    from scipy.io import savemat

    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for number, face in enumerate(random_faces(count, seed, max_yaw_deg=max_yaw_deg, size_px=size_px)):
        (folder / f"image{number:05d}.jpg").write_bytes(encode_image(face.pixels))
        variables = aflw2000_variables(face, np.random.default_rng([seed, number, 1]))
        savemat(folder / f"image{number:05d}.mat", variables, do_compression=True)
    return folder
