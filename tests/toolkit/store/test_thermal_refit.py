"""A correction fits a thermal frame again."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from support.thermal import annotate, face, faces, name_map, write
from support.validate import standard

import dl3dmm
from hpe_convert import open_store, relabel
from hpe_convert.jobs.thermal import thermal
from hpe_convert.jobs.validate import validate
from hpe_convert.review.file import CorrectionsFile
from hpe_convert.review.session import Session
from hpe_convert.store.thermal_refit import Refitter
from hpe_convert.synth.thermal import thermal_faces
from hpe_convert.transforms import transform_points
from hpe_datasets.io.images import encode_image

RELEASED = Path(__file__).parents[2] / "released/thermal-1"
HEADER = "id,decision,yaw,pitch,roll,nose_x,nose_y,edge,points\n"


def corrected(store, folder, *rows, name="out"):
    (folder / "fixes.csv").write_text(HEADER + "\n".join(rows))
    return relabel(store.path, folder / name, corrections=folder / "fixes.csv", workers=1)


def as_cell(points_xy):
    return " ".join(f"p{number} {x:.2f} {y:.2f}" for number, (x, y) in points_xy.items())


def test_a_file_of_version_1_moves_every_column_of_a_released_store(tmp_path):
    old = open_store(RELEASED)
    (tmp_path / "fixes.csv").write_text(
        f"id,decision,yaw,pitch,roll,nose_x,nose_y,edge,version\n{old.heads.id[0]},correct,25,0,10,90,80,100,1\n"
    )
    store = relabel(old, tmp_path / "out", corrections=tmp_path / "fixes.csv", workers=1)
    truth, model = store.thermal.at(0), dl3dmm.load_model(store.path / "model.npz")
    # An edge is 200 mm, so a millimetre is half a pixel.
    shape_mm = model.shape(truth.coefficients)
    mesh_xy = (shape_mm - model.landmarks_of(shape_mm)[30]) @ standard([(25, 0, 10)])[0, :2].T / 2 + (90, 80)
    np.testing.assert_allclose(truth.vertices[:, :2], mesh_xy, atol=0.01)
    np.testing.assert_allclose(truth.canthus, mesh_xy[model.canthi], atol=0.01)
    np.testing.assert_allclose(truth.landmarks_fit[30], (90, 80), atol=0.01)
    assert np.nanmax(np.abs(truth.hull - truth.canthus[:, None, None])) < 15
    assert truth.nme > old.thermal.nme[0]
    np.testing.assert_array_equal(store.thermal.vertices[1:], old.thermal.vertices[1:])
    assert validate(store).ok


@pytest.mark.parametrize("protocol", [None, "paper"])
def test_a_point_left_where_it_is_changes_nothing(protocol, tmp_path):
    """With the calibration, the rings and the protocol that the store was made with."""
    offsets_mm = np.zeros((68, 3))
    offsets_mm[[39, 42], 0] = -2, 2
    store = annotate(tmp_path, faces(40, offsets_mm=offsets_mm), protocol=protocol)
    assert bool(store.manifest["thermal"]["calibration"]) is (protocol is None)
    jaw = as_cell({8: store.heads.landmarks[3, 8]})
    again = corrected(store, tmp_path, f"{store.heads.id[3]},correct,,,,,,,{jaw}")
    for name in store.thermal:
        np.testing.assert_allclose(again.thermal[name], store.thermal[name], atol=0.01, err_msg=name)


def test_a_moved_canthus_is_the_same_from_the_source_on_crops_and_twice(thermal_store, tmp_path):
    old, row = thermal_store.thermal.at(2), 2
    wanted_xy = np.add(old.canthus, [(0, 0), (1.5, -1)])
    store = corrected(
        thermal_store, tmp_path, f"{thermal_store.heads.id[row]},correct,,,,,,,{as_cell({42: wanted_xy[1]})}"
    )
    np.testing.assert_allclose(store.thermal.canthus[row], wanted_xy, atol=0.1)
    np.testing.assert_allclose(store.heads.landmarks[row, 42], wanted_xy[1], atol=0.01)
    assert np.abs(store.thermal.landmarks_fit[row] - old.landmarks_fit).max() < 3

    options = {"corrections": tmp_path / "fixes.csv", "workers": 1}
    twice = relabel(store, tmp_path / "twice", **options)
    direct = thermal(thermal_store.path.with_name("source"), tmp_path / "direct", **options)
    for other in (twice, direct):
        np.testing.assert_allclose(other.thermal.vertices, store.thermal.vertices, atol=0.1)
    crops = relabel(relabel(thermal_store, tmp_path / "crops", size=96), tmp_path / "later", **options)
    canthi_xy = transform_points(crops.thermal.canthus[row], crops.images.to_source[row])
    np.testing.assert_allclose(canthi_xy, wanted_xy, atol=0.1)


def test_landmarks_put_right_turn_the_head(tmp_path):
    store = annotate(tmp_path, {"a.png": face((-20, 0, 0))})
    points = as_cell(dict(enumerate(face((65, 10, 0)))))
    fixed = corrected(store, tmp_path, f"a,correct,,,,,,,{points}")
    np.testing.assert_allclose(fixed.heads.euler_deg[0], (65, 10, 0), atol=3)
    assert store.thermal.canthus_visible.all()
    assert fixed.thermal.canthus_visible[0].tolist() == [False, True]  # Its right side has turned away.


def test_a_face_that_is_moved_onto_its_glasses_is_covered(tmp_path):
    (seen,) = thermal_faces(1, max_yaw_deg=10)
    pixels, points, scale = seen.pixels.copy(), seen.landmarks[:, :2], seen.edge_px / 200
    for eye in dl3dmm.eye_centres(points).round().astype(int).tolist():
        cv2.ellipse(pixels, eye, (round(24 * scale), round(17 * scale)), 0, 0, 360, 29_800, -1)
    source = write(tmp_path / "source", {"a.png": encode_image(pixels)})
    too_low = points + np.array([0, 45 * scale])
    store = thermal(name_map(source, {"a.png": too_low}), tmp_path / "store", workers=1)
    assert store.thermal.canthus_covered.tolist() == [[False, False]]
    fixed = corrected(store, tmp_path, f"a,correct,,,,{points[30, 0]},{points[30, 1]}")
    assert fixed.thermal.canthus_covered.tolist() == [[True, True]]
    session = Session(store, CorrectionsFile(tmp_path / "fixes.csv", store))
    assert session.labels(0).thermal.canthus_covered.all()


@pytest.mark.parametrize("cells", ["9,9,9", ",,,50,60", ",,,,,77"])
def test_a_correction_that_left_the_mesh_is_flagged_and_mended(thermal_store, tmp_path, monkeypatch, cells):
    row = f"{thermal_store.heads.id[1]},correct,{cells}"
    with monkeypatch.context() as as_released:
        as_released.setattr(Refitter, "of", lambda *_: None)
        stale = corrected(thermal_store, tmp_path, row, name="stale")
    for store, rows in ((stale, [1]), (corrected(stale, tmp_path, row), [])):
        flags = validate(store, labels_only=True, workers=1).flags
        assert [flag.row for flag in flags if flag.reason == "stale_mesh"] == rows


def test_an_added_head_has_no_ground_truth(thermal_store, tmp_path):
    store = corrected(thermal_store, tmp_path, f"{thermal_store.images.id[0]}#new1,add,0,0,0,30,30,20")
    assert np.isnan(store.thermal.canthus[1]).all() and not store.thermal.canthus_visible[1].any()
    np.testing.assert_array_equal(store.thermal.canthus[2:], thermal_store.thermal.canthus[1:])
    assert validate(store).ok
