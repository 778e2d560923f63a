"""Pose, canthi and occlusion from five noisy keypoints, on heads sampled from a model.

    python benchmarks/canthus_accuracy.py [MODEL]

MODEL, such as ICT-FaceKit's `FaceXModel` folder, gives the heads; the built-in head is what is fitted to
them. Without one the heads are the built-in model's own, whose shapes vary far more than ICT's.
"""

import sys

import numpy as np
from harness import print_table

import dl3dmm
from hpe_convert.jobs.canthus.locate import Locator
from hpe_convert.metrics import angle_error_deg, constant_offset, face_size_px, nme_percent
from hpe_datasets.conventions import angles_to_matrix, matrix_to_angles

HEADS = 1000
NOISE_OF_FACE_SIZE = 0.01


def sample_heads(model, seed=0):
    """Angles, keypoints, canthi, face sizes, and the visibility of canthi, ears' rims and ears' keypoints."""
    rng = np.random.default_rng(seed)
    ears = dl3dmm.mean_keypoints(model)[3:]
    distances = np.linalg.norm(model.mean - ears[:, None], axis=2)
    rims = np.where(distances < 35, np.abs(model.mean[:, 0]), 0).argmax(axis=1)
    watched = np.r_[model.canthi, rims, distances.argmin(axis=1)]
    heads = []
    for angles in rng.uniform(-1, 1, (HEADS, 3)) * (60, 25, 25):
        mesh = (
            model.shape(rng.normal(size=model.n_components) * ~model.expression) @ angles_to_matrix(angles).T
        )
        size = face_size_px(model.landmarks_of(mesh)[:, :2])
        points = model.keypoints_of(mesh)[:, :2] + rng.normal(0, NOISE_OF_FACE_SIZE * size, (5, 2))
        visible = dl3dmm.visible_vertices(mesh, model.triangles, watched, tolerance=dl3dmm.CANTHUS_DEPTH_MM)
        heads.append((angles, points, mesh[model.canthi, :2], size, visible))
    return map(np.array, zip(*heads, strict=True))


def main():
    model = dl3dmm.load_model(sys.argv[1] if len(sys.argv) > 1 else None)
    angles, points, canthi, sizes, visible = sample_heads(model)
    rows = []
    for name, protocol, ear_seen in (
        ("default", "default", visible[:, 2:4]),
        ("default, ears lost sooner", "default", visible[:, 4:]),
        ("paper", "paper", visible[:, 2:4]),
    ):
        keypoints = np.concatenate([points, np.ones((HEADS, 5, 1))], axis=2)
        keypoints[:, 3:][~ear_seen] = (np.nan, np.nan, 0)
        places = list(map(Locator(dl3dmm.builtin_head(), protocol).from_keypoints, keypoints))
        posed = np.array([place is not None for place in places])
        rotation, found, said = (
            np.array([getattr(place, field) for place in places if place])
            for field in ("rotation", "canthi", "visible")
        )
        offset = constant_offset(rotation, angles_to_matrix(angles[posed]))
        errors = angle_error_deg(matrix_to_angles(rotation @ offset), angles[posed]).mean(axis=0)
        nme = nme_percent(found, canthi[posed], sizes[posed]).mean()
        rows.append((name, posed.sum(), *errors, nme, 100 * np.mean(said == visible[posed, :2])))
    print(f"{HEADS} heads of {model.name}; {1 - visible[:, :2].mean():.1%} of their canthi are hidden.")
    away = np.outer(angles[:, 0], (1, -1))
    ceiling = max(np.mean((away < limit) == visible[:, :2]) for limit in range(60))
    print(f"The best threshold on the true yaw would get {ceiling:.1%} of them right.")
    print_table(("Protocol", "posed", "yaw", "pitch", "roll", "canthus NME %", "occlusion right %"), rows)


if __name__ == "__main__":
    main()
