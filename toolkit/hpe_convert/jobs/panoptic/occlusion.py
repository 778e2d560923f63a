"""How much of each head the other people's heads and torsos hide.

A person is six capsules (segments with a radius), and a head is a disc of sight lines.
"""

import numpy as np

from hpe_convert.jobs.panoptic.fit import lengths
from hpe_convert.jobs.panoptic.frames import same_frame_pairs
from hpe_convert.jobs.panoptic.scene import NECK_TO_HEAD_CM, UP, Scene
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.readers.panoptic import people as joint

HEAD_RADIUS_CM = 9.5  # The part that has to be seen.
FACEWARD = 0.3  # The disc lies this far from the head's centre to its nose, since the face shows the pose.
# An adult with hair and clothes, as something in the way.
SKULL_RADIUS_CM = 9.5
FACE_RADIUS_CM = 7.5
HEAD_AXES_CM = np.array(
    [(0, -3, 0), (0, -3, 4), (0, 0, -2), (0, 5, -2)]
)  # Skull, then face, from the centre.
NECK_RADIUS_CM = 7.0
SHOULDER_RADIUS_CM = 8.0
FLANK_RADIUS_CM = 12.0
FLANK_DROP_CM = 7.0  # Keeps the round top of a flank level with the shoulders.
FLANK_SHARE = 0.45  # How far from the spine to the shoulder a flank's axis lies.
TORSO_LENGTH_CM = 50.0

# Evenly spread points on the unit disc (Vogel's spiral).
_SPIRAL = np.arange(48) + 0.5
_DISC = np.sqrt(_SPIRAL / len(_SPIRAL)) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * _SPIRAL)
_DISC_X_CM, _DISC_Y_CM = HEAD_RADIUS_CM * _DISC.real, HEAD_RADIUS_CM * _DISC.imag
_RADII_CM = np.array(
    [SKULL_RADIUS_CM, FACE_RADIUS_CM, NECK_RADIUS_CM, SHOULDER_RADIUS_CM, *[FLANK_RADIUS_CM] * 2]
)


def hidden_fractions(scene: Scene, eyes_cm: Floats) -> Floats:
    """The hidden share (C, P) of each head, from 0 to 1, for cameras at `eyes_cm` (C, 3)."""
    starts, ends = _capsules(scene)
    heads, others = same_frame_pairs(scene.frame, scene.frame)
    real = (heads != others) & (scene.lost[heads] == "") & (scene.lost[others] == "")
    heads, others = heads[real], others[real]
    # A ball around each person spares most pairs the exact test.
    middle = (starts[:, 0] + ends[:, -1]) / 2
    extent = (lengths(np.stack([starts, ends]) - middle[:, None]) + _RADII_CM).max(axis=(0, 2))

    target = scene.centre_cm + FACEWARD * np.nan_to_num(scene.nose_cm - scene.centre_cm)
    hidden = np.zeros((len(eyes_cm), len(scene.frame)))
    for row, eye in zip(hidden, eyes_cm, strict=True):
        distance = lengths(target - eye)
        axes = _sight_axes((target - eye) / distance[:, None])
        x, y, z = np.einsum("nij,nj->in", axes[heads], middle[others] - eye)
        reach = extent[others]
        near = (np.hypot(x, y) < reach + HEAD_RADIUS_CM) & (z - reach < distance[heads])
        head, other = heads[near], others[near]
        # Each capsule, in the frame of the sight line to the head that it might hide.
        start, end = (((points[other] - eye) @ axes[head].mT).reshape(-1, 3).T for points in (starts, ends))
        radius, head = np.tile(_RADII_CM, len(head)), np.repeat(head, len(_RADII_CM))
        miss_cm, _ = _approach(start, end, 0.0, 0.0)
        near = (miss_cm < radius + HEAD_RADIUS_CM) & (np.minimum(start[2], end[2]) < distance[head])
        head, length = head[near], distance[head[near], None]
        miss_cm, depth_cm = _approach(
            start[:, near, None], end[:, near, None], _DISC_X_CM / length, _DISC_Y_CM / length
        )
        capsule, line = np.nonzero((miss_cm < radius[near, None]) & (depth_cm > 0) & (depth_cm < length))
        blocked = np.zeros((len(row), len(_DISC)), bool)
        blocked[head[capsule], line] = True
        row[:] = blocked.mean(axis=1)
    return hidden


def _capsules(scene: Scene) -> tuple[Floats, Floats]:
    """The ends (P, 6, 3) of skull, face, neck, shoulders and both flanks. What is unknown hangs straight down."""

    def known_or(row: int, guess: Floats) -> Floats:
        return np.where(np.isnan(scene.joints_cm[:, row]), guess, scene.joints_cm[:, row])

    head = scene.centre_cm
    neck = known_or(joint.NECK, head - NECK_TO_HEAD_CM * UP)
    hips = known_or(joint.HIP_CENTRE, neck - TORSO_LENGTH_CM * UP)
    left, right = known_or(joint.LEFT_SHOULDER, neck), known_or(joint.RIGHT_SHOULDER, neck)
    chest = neck + (hips - neck) * FLANK_DROP_CM / TORSO_LENGTH_CM
    side = FLANK_SHARE * (left - right) / 2
    rotation = np.where(np.isnan(scene.rotation), np.diag([0, 1, 0]), scene.rotation)  # Else just upright.
    brow, back, cheek, chin = (head[:, None] + HEAD_AXES_CM @ rotation.mT).swapaxes(0, 1)
    starts = np.stack([brow, cheek, head, left, chest + side, chest - side], axis=1)
    ends = np.stack([back, chin, neck, right, hips + side, hips - side], axis=1)
    return starts, ends


def _sight_axes(direction: Floats) -> Floats:
    """Frames (P, 3, 3) whose third row is `direction` (Duff et al., "Building an Orthonormal Basis, Revisited")."""
    x, y, z = direction.T
    sign = np.copysign(1, z)
    a = -1 / (sign + z)
    b = x * y * a
    rows = [1 + sign * x * x * a, sign * b, -sign * x, b, sign + y * y * a, -y, x, y, z]
    return np.stack(rows, axis=1).reshape(-1, 3, 3)


def _approach(
    start: Floats, end: Floats, slope_x: Array | float, slope_y: Array | float
) -> tuple[Floats, Floats]:
    """How closely segments (3, ...) pass the line (slope_x z, slope_y z, z), and at what z.

    Distances are taken at constant z, which is right to 1% for the slopes within a head a metre away.
    """
    step = end - start
    x, y = start[0] - slope_x * start[2], start[1] - slope_y * start[2]
    dx, dy = step[0] - slope_x * step[2], step[1] - slope_y * step[2]
    along = np.clip(-(x * dx + y * dy) / (dx * dx + dy * dy + 1e-9), 0, 1)
    return np.sqrt((x + along * dx) ** 2 + (y + along * dy) ** 2), start[2] + along * step[2]
