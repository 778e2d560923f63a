import numpy as np
import pytest
from scipy.io import loadmat
from scipy.spatial.transform import Rotation

import dl3dmm
from hpe_convert.metrics import constant_offset, geodesic_deg


@pytest.fixture(scope="module")
def aflw2000(samples):
    files = [loadmat(path) for path in sorted((samples / "AFLW2000").glob("*.mat"))[::5]]
    angles = np.array([file["Pose_Para"][0, :3] for file in files]) * (-1, 1, 1)
    kept = np.abs(angles).max(axis=1) < np.radians(99)
    return Rotation.from_euler("XYZ", angles[kept]).as_matrix(), np.array(
        [f["pt3d_68"][:2].T for f in files]
    )[kept]


@pytest.mark.parametrize(
    ("name", "most_deg"), [(None, 4), ("models", 7), ("models/dl3dmm", 7.5), ("models/ict_facekit", 7.5)]
)
def test_every_zero_pose_agrees_with_aflw2000(samples, aflw2000, name, most_deg):
    rotation = dl3dmm.fit_landmarks(dl3dmm.load_model(name and samples / name), aflw2000[1]).rotation
    assert geodesic_deg(rotation, aflw2000[0]).mean() < most_deg
    assert geodesic_deg(constant_offset(rotation, aflw2000[0]), np.eye(3)) < 3


def test_the_authors_mesh(samples):
    model = dl3dmm.load_model(samples / "models/slc3dmm/SLC_300_1_1.mat")
    assert model.components.shape == (300, 6704, 3) and len(model.triangles) == 13190
    assert model.canthi.tolist() == [5564, 5610]
    assert dl3dmm.canthus_regions(model).ring_mm is None
    landmarks = np.full((68, 2), np.nan)
    landmarks[np.delete(np.arange(68), [*range(17), 60, 64])] = np.loadtxt(
        samples / "models/dl3dmm/demo_landmarks49.txt"
    )
    fit = dl3dmm.fit_landmarks(model, landmarks, protocol="paper")
    assert np.nanmean(np.linalg.norm(fit.landmarks - landmarks, axis=1)) / fit.scale < 2.5
    assert fit.visible(model).mean() > 0.7
