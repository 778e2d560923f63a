"""The body under the built-in head, and its postures. It stands in the head's frame, in millimetres."""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import NamedTuple

import numpy as np

import dl3dmm
from hpe_convert.synth.parts import Random, length, unit
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import angles_to_matrix

_FINGERS = ("index", "middle", "ring", "pinky")
_NECK_SHARE = 0.45  # Of the head's turn against the chest.


@dataclass(frozen=True)
class Body:
    """What scripts/build_body.py writes. The first vertices are the head's; `sex_mm` is +1 for a man, -1 a woman."""

    skin_mm: Floats
    cloth_mm: Floats  # Smoothed, as clothes are.
    sex_mm: Floats
    triangles: Array
    weights: Floats  # (V, B)
    bones: list[str]  # Each after its parent.
    parents: Array
    joints_mm: Floats
    joints_sex_mm: Floats
    openness: Floats  # How much of the sky each vertex of the head sees.

    @cached_property
    def skin_normals(self) -> Floats:
        return dl3dmm.vertex_normals(self.skin_mm, self.triangles).astype(np.float32)

    @cached_property
    def cloth_normals(self) -> Floats:
        return dl3dmm.vertex_normals(self.cloth_mm, self.triangles).astype(np.float32)

    def share_of(self, *bones: str) -> Floats:
        """How much each vertex follows the bones whose names start so."""
        return self.weights @ np.array([name.startswith(bones) for name in self.bones], np.float32)


@cache
def builtin_body() -> Body:
    with files("hpe_convert.synth").joinpath("data/body.npz").open("rb") as file, np.load(file) as stored:
        arrays = {name: x.astype(np.float32) if x.dtype.kind == "f" else x for name, x in stored.items()}
    arrays["weights"] = arrays["weights"] / arrays["weights"].sum(axis=1, keepdims=True, dtype=np.float32)
    return Body(
        **arrays | {"bones": arrays["bones"].tolist(), "triangles": arrays["triangles"].astype(np.int32)}
    )


class Posture(NamedTuple):
    """How bones (B, 3, 4) and vertices (V, 3, 4) have moved, and where the hands are."""

    bones: Floats
    vertices: Floats
    hands_mm: Floats

    @property
    def head(self) -> tuple[Floats, Floats]:
        """The head's rotation and shift."""
        move = self.bones[builtin_body().bones.index("head")]
        return move[:, :3], move[:, 3]

    def turn(self, vectors: Floats) -> Floats:
        return np.asarray(np.einsum("vij,vj->vi", self.vertices[..., :3], vectors.astype(np.float32)))

    def move(self, points: Floats) -> Floats:
        return self.turn(points) + self.vertices[..., 3]


def _aim(old: Floats, new: Floats) -> Floats:
    """The shortest turn from one direction to another."""
    old, new = unit(old), unit(new)
    skew = np.outer(new, old) - np.outer(old, new)
    return np.asarray(np.eye(3) + skew + skew @ skew / (1 + 1e-9 + old @ new))


def _wrist_target(side: int, rng: Random) -> Floats:
    """Hanging, held in front, at the face, or raised."""
    kind = rng.choice(4, p=(0.42, 0.33, 0.17, 0.08))
    centre = ((230, 680, 110), (130, 400, -140), (90, 140, -50), (280, -60, 20))[kind]
    return np.asarray(rng.normal(centre, (35, 90, 50, 110)[kind]) * (side, 1, 1))


def _elbow(shoulder: Floats, wrist: Floats, upper_mm: float, lower_mm: float, outward: Floats) -> Floats:
    line, reach = unit(wrist - shoulder), min(length(wrist - shoulder).item(), upper_mm + lower_mm - 1)
    along = np.clip((reach**2 + upper_mm**2 - lower_mm**2) / (2 * reach), -upper_mm, upper_mm)
    return np.asarray(
        shoulder + along * line + np.sqrt(upper_mm**2 - along**2) * unit(outward - outward @ line * line)
    )


def random_posture(head_deg: Floats, sex: float, rng: Random) -> Posture:
    """The head has these angles against the chest. The arms reach somewhere, and the legs stand, walk or sit."""
    body = builtin_body()
    joints = dict(zip(body.bones, body.joints_mm + sex * body.joints_sex_mm, strict=True))
    # In the body's frame. A bone that is not listed turns with its parent.
    turns = {"Root": np.eye(3), "head": angles_to_matrix(head_deg)}
    turns["neck_01"] = angles_to_matrix(_NECK_SHARE * head_deg + (0, rng.normal(-4, 6), 0))
    sits, hands = rng.random() < 0.2, []
    for side, tag in ((1, "l"), (-1, "r")):
        shoulder, elbow, wrist = (joints[f"{name}_{tag}"] for name in ("upperarm", "lowerarm", "hand"))
        target, outward = _wrist_target(side, rng), rng.normal((0.5 * side, 0.8, 0.4), 0.2)
        bend = _elbow(
            shoulder, target, length(elbow - shoulder).item(), length(wrist - elbow).item(), outward
        )
        upper = turns[f"upperarm_{tag}"] = _aim(elbow - shoulder, bend - shoulder)
        lower = turns[f"lowerarm_{tag}"] = _aim(upper @ (wrist - elbow), target - bend) @ upper
        hand = turns[f"hand_{tag}"] = lower @ angles_to_matrix(rng.normal(0, 18, 3))
        hands.append(target + hand @ (joints[f"middle_02_{tag}"] - wrist))
        pointing, grip = unit(joints[f"middle_01_{tag}"] - wrist), 1.1 * rng.random() ** 2
        palm = unit(np.cross(joints[f"index_01_{tag}"] - joints[f"pinky_01_{tag}"], pointing)) * side
        curl = _aim(pointing, pointing * np.cos(grip) + palm * np.sin(grip))
        for joint in (1, 2, 3):
            hand = hand @ curl
            turns |= {f"{finger}_0{joint}_{tag}": hand for finger in _FINGERS}
        swing_deg = rng.normal(80 * sits, 10)
        turns[f"thigh_{tag}"] = angles_to_matrix((0, swing_deg, rng.normal(4 * side, 2)))
        turns[f"calf_{tag}"] = angles_to_matrix((0, rng.normal(-8, 8), 4 * side))
    moves = np.tile(np.eye(3, 4), (len(body.bones), 1, 1))
    for move, name, parent in zip(moves, body.bones, body.parents, strict=True):
        place = moves[parent, :, :3] @ joints[name] + moves[parent, :, 3]
        move[:, :3] = turns.get(name, moves[parent, :, :3])
        move[:, 3] = place - move[:, :3] @ joints[name]
    blended = body.weights @ moves.reshape(-1, 12).astype(np.float32)
    return Posture(moves, blended.reshape(-1, 3, 4), np.array(hands))
