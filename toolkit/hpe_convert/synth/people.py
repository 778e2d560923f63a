"""A whole random person: body, face, hair and outfit."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

import dl3dmm
from hpe_convert.synth import outfits
from hpe_convert.synth.body import builtin_body, random_posture
from hpe_convert.synth.faces import IRIS_BGR, SKIN_BGR, near
from hpe_convert.synth.hair import Hair, brows_and_lashes, hair_parts, random_hair
from hpe_convert.synth.parts import Part, Random, Sight, lathe, ramp, sheet
from hpe_convert.synth.patterns import noise
from hpe_convert.synth.thermal import SKIN_C, vertex_celsius
from hpe_datasets.arrays import Floats
from hpe_datasets.conventions import angles_to_matrix

# Among the head's expressions, which are in the order of their ARKit names.
_BLINK, _JAW_OPEN, _SMILE, _BARE_TEETH = [8, 9], 24, [6, 7, 43, 44], [33, 34, 47, 48]


class Person(NamedTuple):
    """In the camera's axes, in millimetres from the nose tip."""

    parts: list[Part]
    rotation: Floats
    head_mm: Floats  # The vertices of the built-in head.


@cache
def _regions() -> Floats:
    """How much of each vertex of the head is lip, eyelid, flushed and lit by the sky: (4, V, 1)."""
    model = dl3dmm.builtin_head()
    points, marks = model.mean, model.mean_landmarks
    lips = ramp(np.hypot(points[:, 0] / 25, (points[:, 1] - 32.5) / 11), 1.08, 0.85) * (points[:, 2] < 60)
    flush = np.maximum(near(points, np.array([(45, 0, 35), (-45, 0, 35)]), 20), np.abs(points[:, 0]) > 73)
    sky = 0.22 + 0.78 * builtin_body().openness
    return np.stack([lips, near(points, marks[36:48], 7), flush, sky])[..., None]


def _random_head(rng: Random) -> Floats:
    model = dl3dmm.builtin_head()
    expression = rng.normal(0, 0.25, model.expression.sum())
    expression[_BLINK] += 3 * rng.random() ** 6
    if rng.random() < 0.45:
        expression[_SMILE] += rng.uniform(0.5, 2.8)
        expression[_BARE_TEETH] += rng.uniform(0, 1.8)
    expression[_JAW_OPEN] = 1.6 * rng.random() ** 5
    coefficients = rng.normal(0, 0.45, model.n_components)
    coefficients[model.expression] = expression
    # The neck must still meet the body.
    change = (model.shape(coefficients) - model.mean) * ramp(
        model.mean[:, 1:2] + 0.3 * model.mean[:, 2:], 125, 95
    )
    return np.asarray(model.mean + change, np.float32)


def _skin_colours(hair: Hair, sex: float, rng: Random) -> Floats:
    skin = (SKIN_BGR[0] + 1.1 * rng.random() ** 1.4 * (SKIN_BGR[1] - SKIN_BGR[0])) * rng.normal(1, 0.025, 3)
    skin *= (0.88, 0.9, 0.96)
    lips, lids, flush, sky = _regions()
    made_up = sex < 0 and rng.random() < 0.5
    layers = (
        (skin * (0.88, 0.86, 1), flush * rng.random()),
        (skin * (0.6, 0.56, 0.6), lids * rng.uniform(0.1, 1 if made_up else 0.5)),
        (skin * ((0.5, 0.35, 0.85) if made_up else (0.8, 0.68, 0.88)), lips * rng.uniform(0.5, 1)),
        (0.8 * hair.colour, hair.beard[:, None] * min(0.25 + hair.beard_mm / 10, 0.85)),
        (0.7 * hair.colour, hair.scalp[:, None] * min(0.3 + hair.length_mm / 15, 1)),
    )
    colours = np.tile(skin, (len(builtin_body().skin_mm), 1))
    head = colours[: len(sky)]
    for paint, weight in layers:
        head += weight * (paint - head)
    head *= sky
    return colours


def _eyes_and_teeth(head_mm: Floats, landmarks_mm: Floats, rng: Random) -> list[Part]:
    model = dl3dmm.builtin_head()
    iris = IRIS_BGR[0] + rng.random() ** 2 * (IRIS_BGR[1] - IRIS_BGR[0])
    white = np.array([170, 175, 188]) * rng.uniform(0.6, 1.1)
    angle = np.radians([0.5, 8, 10, 21, 24, 27, 50, 85])
    rings = np.array([(8, 8, 8), (8, 8, 8), iris, iris, 0.5 * iris, white, 0.9 * white, 0.5 * white])
    globe = 14.6 * lathe(np.sin(angle), -np.cos(angle))
    eye = sheet(globe, rings.repeat(globe.shape[1], axis=0), 32.4, gloss=0.25)
    gaze = angles_to_matrix(rng.normal(0, (12, 5, 0))) @ angles_to_matrix((0, -90, 0))
    eyes = [
        eye.moved(gaze, head_mm[model.eyeball & (model.mean[:, 0] * side > 0)].mean(axis=0))
        for side in (1, -1)
    ]
    arch = lathe((24, 25, 24), (-9, 0, 3), -75, 75)
    enamel = np.outer(np.tile(np.hanning(arch.shape[1]) ** 0.6, 3), (185, 200, 210))
    arch += (0, landmarks_mm[33, 1] + 20, landmarks_mm[62, 2] + 28)
    return [*eyes, sheet(arch, enamel, 34.0)]


def random_person(body_rotation: Floats, head_deg: Floats, pixel_mm: float, rng: Random) -> Person:
    """Someone whose chest has this rotation, and whose head these angles against it. Detail follows `pixel_mm`."""
    body, model = builtin_body(), dl3dmm.builtin_head()
    sex = rng.choice([-1, 1], p=(0.45, 0.55)) * rng.uniform(0.5, 1.3)
    posture = random_posture(head_deg, sex, rng)
    head_turn, head_shift = posture.head
    rotation = body_rotation @ head_turn
    sight = Sight(rotation[2], pixel_mm)
    head_mm, hair = _random_head(rng), random_hair(sex, rng)
    landmarks_mm, count = model.landmarks_of(head_mm), len(head_mm)

    worn, covered = outfits.hat(rng) if rng.random() < 0.16 else ([], np.zeros(count, bool))
    worn += hair_parts(hair, head_mm, head_turn[1], covered, sight, rng)
    worn += brows_and_lashes(landmarks_mm, hair.colour, sight, rng) + _eyes_and_teeth(
        head_mm, landmarks_mm, rng
    )
    worn += outfits.glasses(landmarks_mm, sight, rng) if rng.random() < 0.27 else []
    worn += outfits.mask(sight, rng) if rng.random() < 0.05 else []

    below_head = 1 - body.share_of("head")[:, None]
    build_mm = below_head * (sex * body.sex_mm + body.cloth_normals * np.float32(rng.uniform(-1, 8)))
    parts, clothed = outfits.clothes(build_mm, posture, rng)
    skin_mm = body.skin_mm + build_mm
    skin_mm[:count] += head_mm - model.mean
    celsius = np.append(vertex_celsius(), np.full(len(skin_mm) - count, SKIN_C - 1)) + rng.normal(0, 0.5)
    mottle = 1 + rng.uniform(0.01, 0.05) * noise(rng, 0) + rng.uniform(0.01, 0.04) * noise(rng, 1)
    skin = Part(
        posture.move(skin_mm),
        posture.turn(body.skin_normals),
        body.triangles[~clothed[body.triangles[:, 0]]],
        _skin_colours(hair, sex, rng),
        celsius,
        gloss=rng.uniform(0.02, 0.22),
        pattern=mottle.repeat(3, axis=2),
        uv=0.6 * (body.skin_mm[:, :2] + body.skin_mm[:, 2:] * (0.7, 0.2)),
        of_head=np.arange(len(skin_mm)) < count,
    )
    held = [hand for hand in posture.hands_mm if rng.random() < 0.2]
    parts += [skin, *(outfits.thing(rng.uniform(60, 130), rng).moved(np.eye(3), hand) for hand in held)]

    nose_mm = landmarks_mm[dl3dmm.NOSE]
    origin = body_rotation @ (head_turn @ nose_mm + head_shift)
    parts = [part.moved(body_rotation, -origin) for part in parts]
    parts += [replace(part.moved(rotation, -rotation @ nose_mm), of_head=True) for part in worn]
    return Person(parts, rotation, (head_mm - nose_mm) @ rotation.T)
