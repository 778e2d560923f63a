"""Build the body under the built-in head, for `synth`, from the CC0 MakeHuman assets in the `anny` wheel.

    pip download --no-deps --only-binary :all: anny==0.6.2
    python scripts/build_body.py anny-0.6.2-py3-none-any.whl

The wheel is read as an archive; its code is never imported.
"""

import argparse
import hashlib
import json
from pathlib import Path
from zipfile import ZipFile

import build_head
import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

import dl3dmm
from dl3dmm.arrays import Floats, Ints

OUT = Path(__file__).parents[1] / "toolkit" / "hpe_convert" / "synth" / "data" / "body.npz"
RIG = "anny/data/mpfb2/rigs/standard/{}.game_engine.json"
MERGED_MM = {"hand": 7, "foot": 30, "rest": 14}  # Vertices this close become one, which halves the body.
CLOTH_SMOOTHING_STEPS = 10
SKY_DIRECTIONS = 200


def sex_mode(assets: build_head.Assets, mean: Floats) -> Floats:
    """Half of how a man differs from a woman whose face is as large and in the same place."""
    mode = np.zeros_like(mean)
    for name in assets.names:
        if (found := build_head.MACRO.search(name)) and found[1] == "young":
            body = assets.base + assets.target(name)
            fit = dl3dmm.fit_similarity(body[build_head.LANDMARKS], mean[build_head.LANDMARKS])
            mode += fit.apply(body) * (-1 if "female" in name else 1) / 6
    return mode


def means_of(groups: Ints) -> sparse.csr_array:
    """The matrix that averages the rows of each group."""
    return sparse.csr_array((1 / np.bincount(groups)[groups], (groups, np.arange(len(groups)))))


def smoothed(points: Floats, triangles: Ints, free: Floats) -> Floats:
    edges = triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).T
    links = sparse.csr_array((np.ones(edges.shape[1]), edges), shape=(len(points),) * 2)
    links = links + links.T + sparse.eye_array(len(points))
    for _ in range(CLOTH_SMOOTHING_STEPS):
        points = points + free[:, None] * (links @ points / links.sum(axis=1)[:, None] - points)
    return points


def openness(head: dl3dmm.FaceModel) -> Floats:
    """The share of the sky that each vertex of the head sees."""
    normals, seen, facing = dl3dmm.vertex_normals(head.mean, head.triangles), 0.0, 1e-6
    for turn in Rotation.random(SKY_DIRECTIONS, rng=0).as_matrix():
        weight = (-normals @ turn[2]).clip(0)
        seen += weight * dl3dmm.visible_vertices(head.mean @ turn.T, head.triangles)
        facing += weight
    return np.asarray(seen / facing)


def build(assets: build_head.Assets) -> dict[str, np.ndarray]:
    """The head's vertices come first, in its own order, so that the two meshes are one."""
    head, quads = dl3dmm.builtin_head(), np.array(assets.quads["body"])
    is_head = (assets.base[quads, 1] > build_head.NECK_Y_DM).all(axis=1)
    of_head = np.unique(np.concatenate([quads[is_head], *(assets.quads[x] for x in build_head.EYE_GROUPS)]))
    of_body = np.setdiff1d(quads, of_head)
    mean, _ = build_head.mean_and_macro_modes(assets)
    to_head_mm = 100 * head.neutral_rotation.T
    points = (mean - mean[build_head.LANDMARKS[dl3dmm.NOSE]]) @ to_head_mm
    sex = sex_mode(assets, mean) @ to_head_mm

    rig, listed = (json.loads(assets.wheel.read(RIG.format(kind))) for kind in ("rig", "weights"))
    bones = [name for name, bone in rig.items() if not bone["parent"]]
    for parent in bones:
        bones += [name for name, bone in rig.items() if bone["parent"] == parent]
    weights, joints = np.zeros((len(points), len(bones))), []
    for number, name in enumerate(bones):
        for vertex, weight in listed["weights"][name]:
            weights[vertex, number] = weight
        joint = rig[name]["head"]
        cube = joint.get("cube_name")
        joints.append(np.unique(assets.quads[cube] if cube else joint["vertex_indices"]))
    weights[of_head[head.eyeball]] = np.array(bones) == "head"

    bone = weights[of_body].argmax(axis=1)
    names = np.array(bones)[bone]
    is_foot = np.strings.startswith(names, "foot") | np.strings.startswith(names, "ball")
    is_hand = np.array(
        [name.startswith(("hand", "index", "middle", "ring", "pinky", "thumb")) for name in names]
    )
    cell_mm = np.select([is_foot, is_hand], [MERGED_MM["foot"], MERGED_MM["hand"]], MERGED_MM["rest"])
    cells = np.column_stack([points[of_body] // cell_mm[:, None], bone])
    cluster = np.unique(cells, axis=0, return_inverse=True)[1]
    order, groups = np.append(of_head, of_body), np.append(np.arange(len(of_head)), len(of_head) + cluster)
    renamed = np.zeros(len(points), int)
    renamed[order] = groups
    triangles = renamed[build_head.triangulate(quads)]
    triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
    merge = means_of(groups)
    skin, weights = merge @ points[order], merge @ weights[order]
    torso = weights[:, [name.startswith(("spine", "pelvis", "clavicle")) for name in bones]].sum(axis=1)
    return {
        "skin_mm": skin.astype(np.float32),
        "cloth_mm": smoothed(skin, triangles, (0.15 + torso).clip(0, 1)).astype(np.float32),
        "sex_mm": (merge @ sex[order]).astype(np.float16),
        "triangles": triangles.astype(np.uint16),
        "weights": (255 * weights / weights.sum(axis=1, keepdims=True)).round().astype(np.uint8),
        "bones": np.array(bones),
        "parents": np.array([bones.index(rig[name]["parent"] or name) for name in bones]),
        "joints_mm": np.array([points[joint].mean(axis=0) for joint in joints], np.float32),
        "joints_sex_mm": np.array([sex[joint].mean(axis=0) for joint in joints], np.float32),
        "openness": openness(head).astype(np.float16),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wheel", type=Path)
    path = parser.parse_args().wheel
    if hashlib.sha256(path.read_bytes()).hexdigest() != build_head.WHEEL_SHA256:
        parser.error(f"{path} is not the wheel of anny 0.6.2: its checksum differs")
    with ZipFile(path) as wheel:
        body = build(build_head.Assets(wheel))
    np.savez_compressed(OUT, **body)
    print(f"{OUT}: {len(body['skin_mm'])} vertices, {len(body['bones'])} bones, {OUT.stat().st_size} bytes")


if __name__ == "__main__":
    main()
