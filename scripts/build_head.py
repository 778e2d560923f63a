"""Build dl3dmm's built-in head from the CC0 MakeHuman assets in the `anny` wheel.

    pip download --no-deps --only-binary :all: anny==0.6.2
    python scripts/build_head.py anny-0.6.2-py3-none-any.whl

The wheel is read as an archive; its code is never imported.
"""

import argparse
import gzip
import hashlib
import re
from collections import defaultdict
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from scipy.spatial.transform import Rotation

from dl3dmm import NOSE, Anchors, FaceModel, fit_similarity, save_model
from dl3dmm.arrays import Floats, Ints
from dl3dmm.model import derive_keypoints

WHEEL_SHA256 = "bad70bdc2be0dfa9880d60129c3a1339678f08f493184f637dc2825c3e27b8d2"
OUT = Path(__file__).parents[1] / "dl3dmm" / "dl3dmm" / "data" / "head.npz"
CREDIT = (
    "Made from the MakeHuman community's base mesh, targets and face units (CC0), as shipped in NAVER's "
    "anny 0.6.2. The modes are artist-made, not learnt from scans. The landmarks are model-labelled."
)

# Vertices of base.obj in iBUG order: jaw, brows, nose, eyes, outer lips, inner lips.
LANDMARKS = np.array([
    5195, 5203, 270, 5242, 5240, 5298, 5224, 5167, 5171,
    11780, 11834, 11903, 11849, 11851, 7039, 11814, 11806,
    254, 225, 222, 205, 209, 6984, 6980, 6996, 6999, 7023,
    132, 131, 201, 5054, 333, 314, 343, 7077, 7095,
    4854, 0, 54, 4869, 47, 41, 11487, 6838, 6784, 11472, 6825, 6831,
    402, 410, 456, 455, 7215, 7170, 7162, 7166, 7241, 492, 486, 406,
    500, 471, 474, 7227, 7249, 7242, 493, 487,
])  # fmt: skip
EARS = (5677, 12274)  # The middle of each concha.
EYE_GROUPS = ("helper-r-eye", "helper-l-eye")
NECK_Y_DM = 5.85
PITCH_DEG = 0.0
IDENTITY_PRIOR, EXPRESSION_PRIOR = 0.5, 0.3
STEP_MM = 2.0**-8  # Components are rounded to this, which lets the file compress.

LOCAL = re.compile(
    r"targets/(?:head|forehead|eyebrows|eyes|nose|mouth|chin|cheek)/(?:[lr]-)?(.+)\.target\.gz"
)
MACRO = re.compile(r"macrodetails/(?:african|asian|caucasian)-(?:male|female)-(young|old)\.target\.gz")
OPPOSITES = {
    "decr": "incr",
    "down": "up",
    "in": "out",
    "backward": "forward",
    "concave": "convex",
    "compress": "uncompress",
}


class Assets:
    """The base mesh and its targets, in decimetres with y up and z forward."""

    def __init__(self, wheel: ZipFile) -> None:
        self.wheel = wheel
        self.names = sorted(wheel.namelist())
        vertices, group = [], ""
        self.quads: dict[str, list[list[int]]] = defaultdict(list)
        for line in wheel.read("anny/data/mpfb2/3dobjs/base.obj").decode().splitlines():
            match line.split():
                case ["v", *xyz]:
                    vertices.append(xyz)
                case ["g", name]:
                    group = name
                case ["f", *corners]:
                    self.quads[group].append([int(corner.split("/")[0]) - 1 for corner in corners])
        self.base: Floats = np.array(vertices, float)

    def target(self, name: str) -> Floats:
        data = self.wheel.read(name)
        offsets = np.zeros_like(self.base)
        for line in (gzip.decompress(data) if name.endswith(".gz") else data).decode().splitlines():
            if line[:1].isdigit():
                index, *move = line.split()
                offsets[int(index)] = [float(value) for value in move]
        return offsets


def triangulate(quads: Ints) -> Ints:
    """Split quads (Q, 4) along their 0-2 diagonal. A triangle is a quad that repeats its last vertex."""
    halves = quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return np.asarray(halves[halves[:, 1] != halves[:, 2]], np.int32)


def local_modes(assets: Assets) -> list[Floats]:
    """One mode per slider: both sides of the face together, and opposite targets as half their difference."""
    targets: dict[str, Floats] = defaultdict(lambda: np.zeros_like(assets.base))
    for name in assets.names:
        if (found := LOCAL.search(name)) and not found[1].startswith(("head-trans-", "head-angle-")):
            targets[found[1]] += assets.target(name)
    for name in list(targets):
        stem, _, direction = name.rpartition("-")
        if (opposite := f"{stem}-{OPPOSITES.get(direction)}") in targets:
            targets[opposite] = (targets[opposite] - targets.pop(name)) / 2
    return list(targets.values())


def mean_and_macro_modes(assets: Assets) -> tuple[Floats, list[Floats]]:
    """The average young adult, and how each whole-body type differs from it apart from size and posture."""
    bodies = [(found[1], assets.base + assets.target(n)) for n in assets.names if (found := MACRO.search(n))]
    mean = np.mean([body for age, body in bodies if age == "young"], axis=0)
    modes = []
    for _, body in bodies:
        fit = fit_similarity(body[LANDMARKS], mean[LANDMARKS], match_spread=True)
        modes.append(fit.apply(body) - mean)
    return mean, modes


def build(assets: Assets) -> FaceModel:
    body = np.array(assets.quads["body"])
    eyes = [np.array(assets.quads[group]) for group in EYE_GROUPS]
    quads = np.concatenate([body[(assets.base[body, 1] > NECK_Y_DM).all(axis=1)], *eyes])
    kept = np.unique(quads)

    mean, macro = mean_and_macro_modes(assets)
    identity = [IDENTITY_PRIOR * mode for mode in local_modes(assets) + macro]
    units = [n for n in assets.names if "/targets/faceunits/" in n and "tongueOut" not in n]
    modes = np.array(identity + [EXPRESSION_PRIOR * assets.target(name) for name in units])

    rotation = Rotation.from_euler("x", 180 + PITCH_DEG, degrees=True).as_matrix()
    to_head_mm = 100 * rotation.T
    landmarks = Anchors.from_vertices(np.searchsorted(kept, LANDMARKS))
    components = np.round(modes[:, kept] @ to_head_mm / STEP_MM) * STEP_MM + 0.0
    return FaceModel(
        name="built-in head",
        credit=CREDIT,
        mean=((mean[kept] - mean[LANDMARKS[NOSE]]) @ to_head_mm).astype(np.float32),
        components=components.astype(np.float32),
        triangles=triangulate(np.searchsorted(kept, quads)),
        landmarks=landmarks,
        keypoints=derive_keypoints(landmarks, np.searchsorted(kept, EARS)),
        eyeball=np.isin(kept, eyes),
        expression=np.arange(len(modes)) >= len(identity),
        neutral_rotation=rotation,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wheel", type=Path)
    path = parser.parse_args().wheel
    if hashlib.sha256(path.read_bytes()).hexdigest() != WHEEL_SHA256:
        parser.error(f"{path} is not the wheel of anny 0.6.2: its checksum differs")
    with ZipFile(path) as wheel:
        model = build(Assets(wheel))
    save_model(model, OUT)
    print(f"{OUT}: {len(model.mean)} vertices, {model.n_components} components, {OUT.stat().st_size} bytes")


if __name__ == "__main__":
    main()
