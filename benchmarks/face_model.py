"""Speed of dl3dmm on one core, and its visibility mask against Open3D's. Inputs are generated.

python benchmarks/face_model.py [MODEL]
"""

import os
import sys
import tempfile
import time
import timeit

import numpy as np
import open3d
from harness import print_table, run_process
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

import dl3dmm

POSES = 100
START = (
    "import dl3dmm; head = dl3dmm.builtin_head(); fit = dl3dmm.fit_landmarks(head, head.mean_landmarks[:, :2]);"
    "fit.visible(head); dl3dmm.canthus_regions(head).hulls(fit.vertices(head))"
)


def timed(call, repeats=3):
    """The least processor time of a call, so that methods are compared core for core."""
    return min(timeit.repeat(call, timer=time.process_time, repeat=repeats, number=1))


def ray_casting(mesh, triangles):
    scene = open3d.t.geometry.RaycastingScene(nthreads=1)
    scene.add_triangles(mesh, triangles)
    rays = np.hstack([mesh, np.full_like(mesh, (0, 0, -1))])
    return ~scene.test_occlusions(rays, tnear=dl3dmm.SKIN_DEPTH_MM, nthreads=1).numpy()


def hidden_point_removal(mesh):
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(mesh.astype(float) - mesh.mean(axis=0)))
    mask = np.zeros(len(mesh), bool)
    mask[cloud.hidden_point_removal([0, 0, -700], 800 * 10**4)[1]] = True
    return mask


def visibility(model, shapes):
    rotation = Rotation.random(POSES, random_state=0).as_matrix()
    fit = dl3dmm.fit_points(model.mean_landmarks, model.mean_landmarks @ rotation[:, :2].mT)
    meshes, triangles = fit.project(shapes[:POSES]), model.triangles.astype(np.uint32)
    methods = {
        "dl3dmm": lambda: fit.visible(model, meshes),
        "Open3D ray casting": lambda: np.array([ray_casting(mesh, triangles) for mesh in meshes]),
        "Open3D hidden point removal": lambda: np.array([hidden_point_removal(mesh) for mesh in meshes]),
    }
    masks = {name: method() for name, method in methods.items()}
    seconds = {name: timed(method) for name, method in methods.items()}
    rows = []
    for name, mask in masks.items():
        same = 100 * (mask == masks["Open3D ray casting"]).mean(axis=1)
        ratio = seconds[name] / seconds["dl3dmm"]
        rows.append((name, seconds[name] / POSES * 1e3, ratio, f"{same.mean():.3f}", f"{same.min():.3f}"))
    print_table(("Visibility", "ms a head", "times dl3dmm's", "% same as ray casting", "worst pose"), rows)


def fitting(model, shapes):
    angles = np.random.default_rng(0).uniform(-1, 1, (len(shapes), 3)) * (20, 50, 15)
    rotation = Rotation.from_euler("XYZ", angles, degrees=True).as_matrix()
    landmarks = model.landmarks_of(shapes) @ rotation[:, :2].mT
    fit, regions = dl3dmm.fit_landmarks(model, landmarks), dl3dmm.canthus_regions(model)
    vertices, keypoints = fit.vertices(model), dl3dmm.mean_keypoints(model)
    seen = fit.project(keypoints)[..., :2]
    steps = {
        "`fit_landmarks`": lambda rows: dl3dmm.fit_landmarks(model, landmarks[rows]),
        "with `rotation`": lambda rows: dl3dmm.fit_landmarks(model, landmarks[rows], rotation=rotation[rows]),
        "with `deform=False`": lambda rows: dl3dmm.fit_landmarks(model, landmarks[rows], deform=False),
        'with `protocol="paper"`': lambda rows: dl3dmm.fit_landmarks(
            model, landmarks[rows], protocol="paper"
        ),
        "`fit_points`, five points": lambda rows: dl3dmm.fit_points(keypoints, seen[rows]),
        "`Fit.vertices`": lambda rows: fit[rows].vertices(model),
        "`Regions.hulls`": lambda rows: regions.hulls(vertices[rows]),
    }
    rows = [
        (name, timed(lambda s=step: s(slice(None))) / len(shapes) * 1e3, timed(lambda s=step: s(0), 20) * 1e3)
        for name, step in steps.items()
    ]
    print_table(("Step", "ms a head in a batch", "ms for one alone"), rows)
    seconds = timed(
        lambda: dl3dmm.estimate_calibration(model, landmarks, np.arange(len(shapes))).apply(model)
    )
    print(f"\nCalibration: {seconds:.2f} s")


def start_up():
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        first, later = (run_process(sys.executable, "-c", START)[0] for _ in range(2))
    print(f"A process that fits one head: {first:.1f} s with compilation, {later:.2f} s afterwards")


if __name__ == "__main__":
    face = dl3dmm.load_model(*sys.argv[1:2])
    samples = face.shape(np.random.default_rng(0).normal(0, 0.5, (500, face.n_components)))
    with threadpool_limits(1):
        visibility(face, samples)
        fitting(face, samples)
    start_up()
