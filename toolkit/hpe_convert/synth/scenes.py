"""Pictures of generated people from every side, with the truth about each head."""

from typing import NamedTuple

import cv2
import numpy as np

import dl3dmm
from hpe_convert.boxes import BOX_CENTRE_EDGES, BOX_SIDE_EDGES
from hpe_convert.cube import Pose
from hpe_convert.synth import camera
from hpe_convert.synth.outfits import thing
from hpe_convert.synth.parts import Random
from hpe_convert.synth.people import Person, random_person
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.io.images import encode_image
from hpe_datasets.records import EDGE_MM
from hpe_datasets.rotations import axis_rotation

_BOX_MM = BOX_SIDE_EDGES * EDGE_MM
_OVERSAMPLING = 1.5
_PORTRAIT_SHARE = (0.6, 0.7)  # Of the picture's shorter side that the head's box takes.
_FACING_SHARE = 0.3  # Of people, who face the camera more or less. The others stand any way round.


class Scene(NamedTuple):
    """An encoded picture and its N heads, in zero-based pixels. Some may be hidden, or outside the picture."""

    image: bytes
    pose: Pose
    landmarks: Floats  # (N, 68, 2), seen or not
    hidden_fraction: Floats  # Of what is in the picture, behind other people, hands and things.
    outside_fraction: Floats


class _Place(NamedTuple):
    centre_xy: Floats
    box_px: float


def _portrait(size_wh: tuple[int, int], rng: Random) -> list[_Place]:
    """One person in the middle, and at times another who stands behind or is in the way."""
    box_px = min(size_wh) * rng.uniform(*_PORTRAIT_SHARE)
    places = [_Place(size_wh * rng.uniform(0.47, 0.53, 2), box_px)]
    if rng.random() < 0.2:
        step = rng.choice([-1, 1]) * rng.uniform(0.55, 0.95), rng.normal(0, 0.3)
        places.append(_Place(places[0].centre_xy + box_px * np.array(step), box_px * rng.uniform(0.6, 1.25)))
    return places


def _group(size_wh: tuple[int, int], people: int, least_px: float, rng: Random) -> list[_Place]:
    """People of much the same size. The larger their heads, the fewer there are."""
    side = min(size_wh)
    usual_px = least_px * (max(side / least_px, 1) ** rng.random() ** 1.4)
    count = rng.integers(1, 1 + np.clip(round(1.3 * max(size_wh) / usual_px - 0.8), 1, people))
    sizes = (usual_px * np.exp(rng.normal(0, 0.3, count))).clip(least_px, max(side, least_px))
    level, spread = rng.uniform(0.15, 0.6), rng.uniform(0.03, 0.25)
    centres = np.column_stack(
        [rng.uniform(0.03, 0.97, count), rng.normal(level, spread, count).clip(0.04, 0.96)]
    )
    centres += (0.5 - centres) * (sizes / side).clip(max=0.8)[:, None]
    return list(map(_Place, centres * size_wh, sizes.tolist(), strict=True))


def _person(view: Floats, pixel_mm: float, rng: Random) -> Person:
    head_deg = rng.normal((0, -3, 0), (24, 14, 9)).clip(-65, 65)
    yaw_deg = rng.normal(0, 35) if rng.random() < _FACING_SHARE else rng.uniform(-180, 180)
    lean = angles_to_matrix(rng.normal((0, -2, 0), (0, 7, 4)))
    return random_person(view @ angles_to_matrix((yaw_deg, 0, 0)) @ lean, head_deg, pixel_mm, rng)


def _coverage(head_px: Floats, number: int, heads: Array) -> tuple[float, float]:
    """The hidden and the outside share of a head's outline, above the neck."""
    points = head_px[dl3dmm.builtin_head().mean @ (0, 1, 0.35) < 80, :2]
    outline = cv2.convexHull(points.astype(np.float32))[:, 0]
    low, high = outline.min(axis=0), outline.max(axis=0)
    inside = cv2.fillConvexPoly(
        np.zeros((32, 32), np.uint8), (31 * (outline - low) / (high - low)).astype(int), (1,)
    )
    x, y = (low + np.argwhere(inside)[:, ::-1] / 31 * (high - low)).round().astype(int).T
    shown = (x >= 0) & (x < heads.shape[1]) & (y >= 0) & (y < heads.shape[0])
    return float((heads[y[shown], x[shown]] != number).mean()) if shown.any() else 0.0, float(
        1 - shown.mean()
    )


def random_scene(
    rng: Random, size_wh: tuple[int, int], people: int = 1, least_head_px: float = 24, thermal: bool = False
) -> Scene:
    """A portrait if `people` is 1, whose subject is the first head. Otherwise a group of up to that many."""
    places = _portrait(size_wh, rng) if people == 1 else _group(size_wh, people, least_head_px, rng)
    fine_wh = round(size_wh[0] * _OVERSAMPLING), round(size_wh[1] * _OVERSAMPLING)
    zoom = np.divide(fine_wh, size_wh)
    roll_deg, down_deg = (
        rng.normal(0, 25 if rng.random() < 0.2 else 5),
        rng.normal(5, 24 if rng.random() < 0.4 else 9),
    )
    view = axis_rotation(2, np.radians(roll_deg)) @ axis_rotation(0, np.radians(down_deg))
    light = None if thermal else camera.Light.random(rng)

    figures, rotations, heads_px = [], [], []
    for place in places:
        pixel_mm = _BOX_MM / place.box_px / _OVERSAMPLING
        person = _person(view, pixel_mm, rng)
        nose_px = (
            np.append(place.centre_xy * zoom, 0) - person.rotation @ BOX_CENTRE_EDGES * EDGE_MM / pixel_mm
        )
        figures.append(camera.figure(person.parts, nose_px, pixel_mm, light))
        rotations.append(person.rotation)
        heads_px.append(person.head_mm / pixel_mm + nose_px)
    for _ in range(rng.integers(2 if people == 1 else 6)):
        pixel_mm = figures[0].pixel_mm * rng.uniform(0.9, 2.5)
        where = np.append(rng.random(2) * fine_wh, 0)
        figures.append(camera.figure([thing(rng.uniform(120, 420), rng)], where, pixel_mm, light))
    order = np.argsort([-figure.pixel_mm for figure in figures])  # The larger, the nearer.
    canvas = cv2.resize(camera.background(size_wh, thermal, rng), fine_wh)
    heads = camera.expose([figures[number] for number in order], canvas, shaded=not thermal)
    canvas = cv2.resize(canvas, size_wh, interpolation=cv2.INTER_AREA)
    image = encode_image(camera.thermogram(canvas, rng)) if thermal else camera.photograph(canvas, rng)

    hidden, outside = np.array(
        [_coverage(*each, heads) for each in zip(heads_px, order.argsort(), strict=False)]
    ).T
    landmarks = (dl3dmm.builtin_head().landmarks_of(np.array(heads_px))[..., :2] + 0.5) / zoom - 0.5
    edge_px = np.array([place.box_px for place in places]) / BOX_SIDE_EDGES
    return Scene(
        image, Pose(np.array(rotations), landmarks[:, dl3dmm.NOSE], edge_px), landmarks, hidden, outside
    )
