"""What people wear and hold. Clothes and things are in the body's frame, and the rest in the head's."""

from dataclasses import replace

import numpy as np

import dl3dmm
from hpe_convert.synth.body import Posture, builtin_body
from hpe_convert.synth.hair import SKULL_CENTRE_MM, SKULL_RADII_MM
from hpe_convert.synth.parts import Part, Random, Sight, any_colour, ball, lathe, length, ramp, ribbons, sheet
from hpe_convert.synth.patterns import weave
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix

_CLOTH_C, _THING_C = 27.0, 24.0


def _woven(part: Part, pattern: Floats) -> Part:
    return replace(part, colour=1.0, pattern=pattern)


def clothes(build_mm: Floats, posture: Posture, rng: Random) -> tuple[list[Part], Array]:
    """A top and trousers on a body that differs by `build_mm` from the mean, and which vertices they hide."""
    body = builtin_body()
    x, y, z = body.skin_mm.T
    arm = body.share_of("upperarm", "lowerarm", "hand", "index", "middle", "ring", "pinky", "thumb") > 0.3
    down_the_arm = length(np.column_stack([np.abs(x), y, z]) - (170, 198, 140))[:, 0]
    sleeve_mm = rng.choice([rng.uniform(110, 220), 430, 30], p=(0.4, 0.52, 0.08))
    neckline = np.interp(z, (70, 170), (135 + 90 * rng.random() ** 3, 92)) - 0.35 * np.abs(x).clip(max=70)
    waist, hem = rng.uniform(600, 700), rng.choice([1000, 1600], p=(0.2, 0.8))
    insides = (
        np.where(arm, sleeve_mm - down_the_arm, np.minimum(y - neckline - 4, waist + 20 - y)),
        np.where(arm, -99, np.minimum(y - waist + 20, hem - y)),
    )
    normals, parts, top = posture.turn(body.cloth_normals), [], weave(rng)
    folds = np.sin(body.cloth_mm @ rng.normal(0, 0.03, (3, 3)).astype(np.float32))
    uv = np.column_stack([x + 0.7 * z, y]) * rng.uniform(0.35, 0.9)
    for inside, pattern in zip(insides, (top, 0.7 * weave(rng)), strict=True):
        # Its edge is where it dips under the skin.
        loose = ramp(inside, -8, 14)[:, None].astype(np.float32)
        cloth = body.cloth_mm + body.cloth_normals * (rng.uniform(10, 18) + 3 * folds[:, :1])
        under = body.skin_mm - 4 * body.skin_normals
        points = posture.move(under + loose * (cloth - under) + build_mm)
        triangles = body.triangles[inside[body.triangles[:, 0]] > -25]
        parts.append(Part(points, normals + 0.15 * folds, triangles, 1.0, _CLOTH_C, pattern=pattern, uv=uv))
    if rng.random() < 0.45:
        height_mm, gap_deg = rng.uniform(20, 50), int(rng.choice([0, 25]))
        ring = lathe(
            (56, 64, 72, 86), (0.4 * -height_mm, -height_mm, -0.6 * height_mm, 15), gap_deg, 360 - gap_deg
        )
        collar = _woven(sheet(ring, 1.0, _CLOTH_C), top if rng.random() < 0.7 else weave(rng))
        parts.append(collar.moved(angles_to_matrix((0, -24, 0)), (0, 122, 136)))
    return parts, np.maximum(*insides) > 25


def hat(rng: Random) -> tuple[list[Part], Array]:
    """A woollen hat, a cap, a brimmed hat or a hood, and which vertices of the head it covers."""
    kind, pattern = rng.choice(["wool", "cap", "brim", "hood"], p=(0.25, 0.35, 0.22, 0.18)), weave(rng)
    points = dl3dmm.builtin_head().mean
    if kind == "hood":
        angle = np.radians(np.linspace(1, 165, 12))
        shell = lathe(np.sin(angle), -np.cos(angle), 0, 360)[:9] * (
            rng.uniform(92, 112),
            135,
            rng.uniform(125, 145),
        )
        hood = _woven(sheet(shell, 1.0, _CLOTH_C), pattern)
        return [hood.moved(angles_to_matrix((0, 100, 0)), (0, -25, 105))], np.ones(len(points), bool)
    radii = SKULL_RADII_MM + rng.uniform(8, 16) + (0, rng.uniform(-12, 22), 0)
    grids = [ball(radii, 92)]
    if kind != "wool":
        spread_deg = 62 if kind == "cap" else 180
        brim = lathe(
            (0.97, 1.2, rng.uniform(1.4, 1.8)), (0, 0.03, rng.uniform(0, 0.2)), -spread_deg, spread_deg
        )
        if kind == "cap":
            brim[..., 0] = brim[0, :, 0]
        grids.append(brim * radii)
    backwards = kind == "cap" and rng.random() < 0.15
    turn = angles_to_matrix((0, rng.uniform(5, 24), rng.normal(0, 3))) @ angles_to_matrix(
        (180 * backwards, 0, 0)
    )
    centre = SKULL_CENTRE_MM + np.array([0, -8, 0])
    parts = [_woven(sheet(grid, 1.0, _CLOTH_C), pattern).moved(turn, centre) for grid in grids]
    return parts, (points - centre) @ turn[:, 1] < 0


def glasses(landmarks_mm: Floats, sight: Sight, rng: Random) -> list[Part]:
    """A frame and its lenses. Clear lenses have no colour: only a thermal camera sees them."""
    angle = np.linspace(0, 2 * np.pi, 17)
    circle = np.column_stack([np.cos(angle), np.sin(angle)])
    outline = (
        np.sign(circle) * np.abs(circle) ** rng.uniform(0.45, 1) * (rng.uniform(23, 28), rng.uniform(13, 23))
    )
    x, y = (outline + np.array([33, landmarks_mm[36:48, 1].mean() + 2])).T
    rim = np.column_stack([x, y, landmarks_mm[27, 2] - 10 + x**2 / 330])
    top = y.mean() - 6
    arm = np.array(
        [(x.max(), top, rim[0, 2]), (70, top, 28), (76, top, 75), (77, top, 118), (70, top + 22, 140)]
    )
    bridge = np.array([(0, top - 2, rim[8, 2]), (x.min() + 1, top, rim[8, 2])])
    colour = any_colour(rng) if rng.random() < 0.35 else np.full(3, 22.0)
    width_mm, sides = rng.uniform(1.5, 5.5), np.array([(1, 1, 1), (-1, 1, 1)])[:, None]
    parts = [
        ribbons(line * sides, -sight.direction, width_mm, colour, _THING_C, sight)
        for line in (rim, arm, bridge)
    ]
    tint = rng.uniform(8, 45) * rng.uniform(0.8, 1.2, 3) if rng.random() < 0.28 else np.full(3, np.nan)
    for side in sides:
        lens = rim.mean(axis=0) + np.array([0.01, 1])[:, None, None] * (rim - rim.mean(axis=0))
        parts.append(sheet(lens * side, tint, _THING_C, gloss=0.4))
    return parts


def mask(sight: Sight, rng: Random) -> list[Part]:
    across = np.linspace(-1, 1, 11)
    middle = np.array([(0, -22, 3), (0, -3, -9), (0, 25, -9), (0, 55, -1), (0, 78, 20), (0, 82, 48)])
    edge = np.array([(69, -14, 58), (70, -2, 60), (68, 14, 62), (64, 30, 64), (58, 44, 66), (52, 52, 70)])
    share = np.stack([across, np.abs(across) ** 1.5, np.abs(across) ** 2.6], axis=-1)
    colour = (225, 195, 150) if rng.random() < 0.4 else any_colour(rng)
    pleats = np.repeat(rng.uniform(0.85, 1.05, 6), len(across))[:, None]
    loop = np.array([edge[0], (78, -36, 112), (74, -15, 128), (66, 12, 108), edge[4]])
    return [
        sheet(middle[:, None] + (edge - middle)[:, None] * share, pleats * colour, 30.0),
        ribbons(np.array([loop, loop * (-1, 1, 1)]), -sight.direction, 3, (220, 220, 220), 30.0, sight),
    ]


def thing(size_mm: float, rng: Random) -> Part:
    """A ball, a cup or a lumpy something about the origin, so that not all that is round and solid is a head."""
    if rng.random() < 0.5:
        grid = ball(rng.uniform(0.35, 0.6, 3))
    else:
        grid = lathe([0.01, *rng.uniform(0.15, 0.45, 4), 0.01], (-0.6, -0.6, -0.2, 0.2, 0.6, 0.6))
    grid += rng.uniform(0, 0.08) * np.sin(grid @ rng.normal(0, 6, (3, 3)))
    part = sheet(size_mm * grid, any_colour(rng), rng.uniform(15, 40), rng.uniform(0, 0.5))
    part = _woven(part, weave(rng)) if rng.random() < 0.6 else part
    return part.moved(angles_to_matrix(rng.normal(0, 30, 3)), np.zeros(3))
