"""Hair, beards and brows as strands, in the head's frame."""

from dataclasses import dataclass, replace

import numpy as np

import dl3dmm
from hpe_convert.synth.body import builtin_body
from hpe_convert.synth.parts import Part, Random, Sight, ball, length, ramp, ribbons, sheet, unit
from hpe_datasets.arrays import Array, Floats

SKULL_CENTRE_MM, SKULL_RADII_MM = np.array([0.0, -52.0, 109.0]), np.array([76.0, 93.0, 98.0])
HAIR_C = 28.0
# Black, dark brown, brown, blond, red, grey.
_COLOURS = np.array(
    [(20, 19, 20), (28, 36, 50), (45, 70, 105), (110, 165, 205), (40, 75, 150), (175, 178, 182)]
)
_COLOUR_SHARES = (0.42, 0.24, 0.13, 0.11, 0.03, 0.07)
# The share of men and of women who have a style, and the range of its length in millimetres.
_STYLES = {
    "shaved": (0.14, 0.01, (3, 10)),
    "short": (0.69, 0.14, (25, 75)),
    "bob": (0.06, 0.2, (90, 190)),
    "long": (0.02, 0.4, (220, 420)),
    "tied": (0.02, 0.2, (110, 150)),
    "curls": (0.07, 0.05, (20, 60)),
}
_STEPS = 7


@dataclass(frozen=True)
class Hair:
    """`scalp` and `beard` say how thickly each vertex of the head is grown over, from 0 to 1."""

    style: str
    colour: Floats
    length_mm: float
    scalp: Floats
    beard: Floats
    beard_mm: float


def random_hair(sex: float, rng: Random) -> Hair:
    x, y, z = dl3dmm.builtin_head().mean.T
    x = np.abs(x)
    style = str(rng.choice(list(_STYLES), p=[shares[int(sex < 0)] for *shares, _ in _STYLES.values()]))
    colour = _COLOURS[rng.choice(len(_COLOURS), p=_COLOUR_SHARES)] * rng.uniform(0.7, 1.25)
    if rng.random() < 0.03:
        colour = rng.uniform(30, 220, 3)
    # From the forehead past the temple and the sideburn, over the ear, and down to the nape.
    sideburn, nape = rng.uniform(-35, -5), rng.uniform(5, 40)
    heights = (rng.uniform(-112, -90), rng.uniform(-100, -75), -55, sideburn, -46, -44, -10, nape)
    hairline = np.interp(z, (35, 55, 70, 88, 100, 125, 140, 160), heights)
    scalp = ramp(y, hairline + 5, hairline - 7) * ~((x > 72) & (y > -48) & (z < 140))
    if sex > 0 and style in ("shaved", "short") and rng.random() < 0.17:
        scalp = scalp * ramp(y + 0.25 * z, -60, -40) * (rng.random() < 0.75)
    beard = np.zeros_like(scalp)
    if sex > 0 and rng.random() < 0.4:
        cheek = np.interp(x, (0, 22, 40, 62, 70), (12, 13, 22, 0, -25))
        lips = ramp(np.hypot(x / 27, (y - 33) / 12), 0.9, 1.15)
        extent = ramp(x, 38, 28) if rng.random() < 0.3 else ramp(z + 0.25 * y, 102, 88)
        beard = ramp(y, cheek, cheek + 7) * lips * extent * ramp(y, 92, 78) * (z > 3)
    return Hair(style, colour, rng.uniform(*_STYLES[style][2]), scalp, beard, 45 * rng.random() ** 3)


def _roots(head_mm: Floats, density: Floats, count: int, rng: Random) -> tuple[Floats, Floats]:
    """Random points on the head, and the normals there."""
    triangles = dl3dmm.builtin_head().triangles
    triangles = triangles[density[triangles[:, 0]] > 0.3]
    a, b, c = head_mm[triangles.T]
    weight = length(np.cross(b - a, c - a))[:, 0].astype(float) * density[triangles].min(axis=1) + 1e-9
    corners = triangles[rng.choice(len(triangles), count, p=weight / weight.sum())]
    mix = rng.dirichlet((1, 1, 1), count)[:, None]
    return (mix @ head_mm[corners])[:, 0], (mix @ builtin_body().skin_normals[corners])[:, 0]


def _strands(
    lines: Floats, normals: Floats, colour: Floats, width_mm: float, sight: Sight, rng: Random
) -> Part:
    """Strands that taper, are darker at the root, and vary alone and in locks."""
    along = np.linspace(0, 1, lines.shape[1])[:, None]
    locks = np.sin(lines[:, :1] @ rng.normal(0, 0.12, (3, 1)))
    tone = np.exp(rng.normal(0, rng.uniform(0.08, 0.25), (len(lines), 1, 1)) + 0.12 * locks) * (
        0.8 + 0.3 * along
    )
    normals = unit(normals + rng.normal(0, 0.16, (len(lines), 1, 3)))
    part = ribbons(lines, normals, width_mm * (1 - 0.8 * along**3), colour * tone, HAIR_C, sight)
    return replace(part, gloss=rng.uniform(0.02, 0.2))


def _grown(roots: Floats, hair: Hair, down: Floats, rng: Random) -> Floats:
    """Lines (N, K, 3) that flow from the crown, a parting or towards a knot, lie on the skull, and fall."""
    count, is_short = len(roots), hair.style in ("short", "shaved", "curls")
    height = ramp(roots[:, 1:2], -30, -120)
    strand_mm = hair.length_mm * rng.uniform(0.6, 1.1, (count, 1))
    if is_short:
        strand_mm *= np.maximum(height, rng.uniform(0.15, 0.5))
    lift = rng.uniform(*{"curls": (0.1, 0.5), "tied": (0.02, 0.06)}.get(hair.style, (0.04, 0.24)))
    layer = lift * rng.random((count, 1)) * (0.25 + 0.75 * height if hair.style == "short" else 1)
    layer *= hair.style != "shaved"
    parting, fringe = rng.normal(0, 22), rng.random() < 0.45
    flow = unit(roots - (parting, -135, 160))
    if hair.style == "tied":
        flow = unit((0, -70, 230) - roots)
    elif not fringe:
        swept = np.sign(roots[:, :1] - parting) * (rng.uniform(0.2, 1.2), 0, 0) + (
            0,
            -0.1,
            rng.uniform(0.1, 0.8),
        )
        flow = unit(flow + 3 * ramp(roots[:, 2:], 130, 70) * height * swept)
    flow += rng.normal(0, rng.uniform(0.03, 0.3 if is_short else 0.12), (count, 3))
    fall = {"tied": 0.0, "curls": 0.0}.get(hair.style, min(hair.length_mm / 250, 0.9))
    base = length((roots - SKULL_CENTRE_MM) / SKULL_RADII_MM) + 0.02
    brow_mm, points = rng.uniform(-75, -48), [roots]
    for step in range(1, _STEPS):
        flow = unit(flow + fall * down)
        offset = points[-1] + flow * strand_mm / (_STEPS - 1) - SKULL_CENTRE_MM
        radius, wanted = length(offset / SKULL_RADII_MM), base + layer * min(step / 2.5, 1)
        hangs = (offset[:, 1:2] > 0) & (fall > 0.3)
        point = SKULL_CENTRE_MM + offset * np.where(hangs & (radius > wanted), 1, wanted / radius)
        # Hair that would cover the face ends at the brows, or is put to the side.
        on_face = (point[:, 1] > brow_mm) & (point[:, 2] < 75) & (np.abs(point[:, 0]) < 64)
        ends = on_face & (is_short or np.abs(point[:, 0]) < 48)
        point[on_face, 0] = np.copysign(64 + 60 * layer[on_face, 0], point[on_face, 0])
        point[ends] = points[-1][ends] + 0.01 * flow[ends]
        flow = unit(point - points[-1])
        points.append(point)
    lines = np.stack(points, axis=1, dtype=np.float32)
    wave_mm = 6.0 if hair.style == "curls" else min(hair.length_mm / 25, 11) * rng.random() ** 2
    waves = np.sin(lines @ rng.normal(0, 0.3 if hair.style == "curls" else 0.06, (3, 3)).astype(np.float32))
    return np.asarray(lines + wave_mm * waves * np.linspace(0, 1, _STEPS)[:, None] ** 0.5)


def _knot(hair: Hair, down: Floats, width_mm: float, sight: Sight, rng: Random) -> list[Part]:
    """A bun, or a tail that hangs from it."""
    angle, is_bun = rng.uniform(-0.4, 1), rng.random() < 0.45
    centre = SKULL_CENTRE_MM + 112 * np.array([0, -np.sin(angle), np.cos(angle)])
    radius_mm, around = rng.uniform(28, 42) if is_bun else 18, unit(rng.normal(size=(250, 1, 3)))
    along = np.linspace(0, 1, _STEPS)[:, None]
    if is_bun:
        lines = centre + (radius_mm + 2) * unit(around + 1.5 * along * np.cross(around, (0, 0.3, 1)))
    else:
        hang = along * down * rng.uniform(120, 280) * rng.uniform(0.6, 1, (250, 1, 1))
        lines = centre + around * (radius_mm + 14 * np.sin(3 * along)) + hang + (0, 0, 22) * np.sqrt(along)
    core = sheet(centre + ball(radius_mm), 0.7 * hair.colour, HAIR_C)
    return [core, _strands(lines, around, hair.colour, width_mm, sight, rng)]


def hair_parts(
    hair: Hair, head_mm: Floats, down: Floats, covered: Array, sight: Sight, rng: Random
) -> list[Part]:
    """The strands of a head whose vertices are `head_mm`. `covered` marks those under a hat."""
    width_mm, parts = max(1.3 * sight.pixel_mm, 2.0), []
    count, scalp = int(np.clip(3600 / width_mm, 200, 1500)), hair.scalp * ~covered
    if (scalp > 0.5).sum() > 20:
        lines = _grown(_roots(head_mm, scalp, count, rng)[0], hair, down, rng)
        outward = lines - SKULL_CENTRE_MM
        outward[..., 1] = outward[..., 1].clip(max=10)
        parts.append(_strands(lines, unit(outward), hair.colour, width_mm, sight, rng))
    if hair.style == "tied" and not covered.any():
        parts += _knot(hair, down, width_mm, sight, rng)
    if hair.beard.any() and hair.beard_mm > 2:
        roots, normals = _roots(head_mm, hair.beard, count // 2, rng)
        growth = unit(0.7 * normals + rng.normal((0, 0.8, 0), 0.25, roots.shape))
        growth *= np.minimum(hair.beard_mm, 7 + 60 * ramp(roots[:, 1:2], 30, 80))
        lines = roots[:, None] + normals[:, None] + growth[:, None] * np.linspace(0, 1, 3)[:, None]
        parts.append(_strands(lines, normals[:, None], hair.colour, 0.7 * width_mm, sight, rng))
    return parts


def brows_and_lashes(landmarks_mm: Floats, colour: Floats, sight: Sight, rng: Random) -> list[Part]:
    forward = (0, -0.2, -1)
    brows = landmarks_mm[[[21, 20, 19, 18, 17], [22, 23, 24, 25, 26]]] + (0, rng.uniform(1, 5), -2.5)
    hairs = np.repeat(brows, 7, axis=0)
    taper = np.array([0.8, 1, 0.9, 0.7, 0.25])[:, None]
    hairs += rng.normal(0, (1, rng.uniform(0.7, 2), 0.3), hairs.shape) * taper
    lids = landmarks_mm[[[39, 38, 37, 36], [42, 43, 44, 45]]] + (0, -0.5, -2)
    tones = np.minimum(colour, 110) * rng.uniform(0.7, 1.6, (len(hairs), 5, 1))
    return [
        ribbons(hairs, forward, rng.uniform(1, 2.2) * taper, tones, 31.0, sight),
        ribbons(
            lids, forward, rng.uniform(1, 3) * np.array([0.4, 1, 1, 1])[:, None], (20, 20, 25), 32.0, sight
        ),
    ]
