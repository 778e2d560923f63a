"""The baseline of thermal.py: the paper's recipe a frame at a time, on NumPy and Qhull alone.

It fits the same mesh and writes the same fields and image bytes, with no checks, calibration or checksums.

python benchmarks/thermal_recipe.py SOURCE OUT MODEL.npz PROCESSES FRAMES
"""

import json
import multiprocessing
import sys
from pathlib import Path

import h5py
import numpy as np
from scipy.spatial import ConvexHull
from threadpoolctl import threadpool_limits

ROUNDS, PENALTY_MM2 = 5, 4.0


def rings(triangles, vertex):
    ring = np.array([vertex])
    for _ in range(4):
        ring = np.unique(triangles[np.isin(triangles, ring).any(axis=1)])
        yield ring


def affine_camera(shape, points):
    linear = (points - points.mean(axis=0)).T @ np.linalg.pinv((shape - shape.mean(axis=0)).T)
    return linear, points.mean(axis=0) - linear @ shape.mean(axis=0)


def fit(mean, modes, points):
    """Camera and ridge regression in turn, on the inner landmarks (N, 3) and their components (K, N, 3)."""
    coefficients = np.zeros(len(modes))
    for _ in range(ROUNDS):
        linear, shift = affine_camera(mean + np.tensordot(coefficients, modes, 1), points)
        design = (modes.reshape(-1, 3) @ linear.T).reshape(len(modes), -1)
        gram = design @ design.T + PENALTY_MM2 * (linear**2).sum() / 2 * np.eye(len(modes))
        coefficients = np.linalg.solve(gram, design @ (points - mean @ linear.T - shift).ravel())
    return coefficients, *affine_camera(mean + np.tensordot(coefficients, modes, 1), points)


def visible_points(cloud):
    rays = cloud - cloud.mean(axis=0) + (0, 0, 700)
    lengths = np.linalg.norm(rays, axis=1, keepdims=True)
    flipped = rays * (2e4 * lengths.max() / lengths - 1)
    mask = np.zeros(len(cloud) + 1, bool)
    mask[ConvexHull(np.vstack([flipped, np.zeros(3)])).simplices] = True
    return mask[:-1]


def annotate(paths, out, model_path):
    model = dict(np.load(model_path))
    mean, components, marks = model["mean"], model["components"], model["landmark_vertices"][:, 0]
    regions = [ring for vertex in model["canthi"] for ring in rings(model["triangles"], vertex)]
    inner = mean[marks[17:]].astype(float), np.ascontiguousarray(components[:, marks[17:]], float)
    rows, images = [], []
    for path in paths:
        points = np.array(json.loads(path.read_bytes())["landmarks"]["points"])[:, ::-1]
        coefficients, linear, shift = fit(*inner, points[17:])
        q, triangle = np.linalg.qr(linear.T)
        top = q.T * np.sign(np.diag(triangle))[:, None]
        rotation = np.vstack([top, np.cross(*top)])
        shape = mean + np.tensordot(coefficients.astype(np.float32), components, 1)
        turned = shape @ rotation.T
        vertices = np.column_stack([shape @ linear.T + shift, turned[:, 2]]).astype(np.float32)
        hulls = np.full((8, max(map(len, regions)), 2), np.nan, np.float32)
        for hull, ring in zip(hulls, regions, strict=True):
            corners = ring[ConvexHull(vertices[ring, :2]).vertices]
            hull[: len(corners)] = vertices[corners, :2]
        nme = np.linalg.norm(vertices[marks, :2] - points, axis=1)[17:].mean()
        rows.append((coefficients, rotation, vertices, np.packbits(visible_points(turned)), hulls, nme))
        images.append(path.with_suffix(".png").read_bytes())
    with h5py.File(out, "w") as file:
        names = ("coefficients", "rotation", "vertices", "visible", "hull", "nme")
        for name, column in zip(names, zip(*rows, strict=True), strict=True):
            file[name] = np.array(column)
        file["bytes"] = np.frombuffer(b"".join(images), np.uint8)


if __name__ == "__main__":
    source, out, model_path = map(Path, sys.argv[1:4])
    processes, frames = map(int, sys.argv[4:])
    paths = sorted(source.glob("*.ljson"))[:frames]
    out.mkdir()
    parts = processes * -(-frames // (256 * processes))
    with multiprocessing.Pool(processes, threadpool_limits, [1]) as pool:
        pool.starmap(annotate, [(paths[n::parts], out / f"{n}.h5", model_path) for n in range(parts)], 1)
