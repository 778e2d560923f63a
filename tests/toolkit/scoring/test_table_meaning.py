"""A table's rotations mean the same in `relabel` and `evaluate`: their convention, their unit and their frame."""

import json

import numpy as np
import pandas as pd
import pytest
from support.tables import ANGLES, convert, make_rows, standard_rotation, worst_error_deg

from hpe_convert import InputError, evaluate, export, relabel


@pytest.fixture
def rows():
    return make_rows()


@pytest.fixture
def store(rows, tmp_path):
    return convert(rows, tmp_path, images=False, frame="viewing-ray")


def both_refuse(path, store, message, **options):
    with pytest.raises(InputError, match=message):
        relabel(path, path.parent / "refused", images=False, **options)
    with pytest.raises(InputError, match=message):
        evaluate(path, store, **options)


def saved(rows, path):
    rows.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize("convention", ["opal", "quaternion-wxyz", "Ry(yaw) Rx(pitch) Rz(roll) radians"])
def test_an_export_says_what_it_means_even_away_from_its_folder(kind, convention, store, tmp_path):
    export(store, tmp_path / "out", format=kind, convention=convention)
    path = next((tmp_path / "out").glob(f"*.{kind}")).rename(tmp_path / f"moved.{kind}")
    again = relabel(path, tmp_path / "again", images=False)
    assert again.manifest.rotation_frame == "viewing_ray"
    assert worst_error_deg(again.heads.rotation, store.heads.rotation) < 1e-3
    assert evaluate(path, store).all.geodesic < 0.01
    both_refuse(path, store, "but --convention says 300w-lp", convention="300w-lp")
    both_refuse(path, store, "but --frame says camera", frame="camera")


def test_an_export_without_those_columns_is_known_by_its_record(rows, store, tmp_path):
    camera = convert(rows, tmp_path, "camera", images=False, frame="camera")
    export(camera, tmp_path / "out", format="csv", convention="opal")
    path = next((tmp_path / "out").glob("*.csv"))
    saved(pd.read_csv(path).drop(columns=["rotation_frame", "convention"]), path)
    assert json.loads((tmp_path / "out" / "export.json").read_text())["convention"] == "opal"
    again = relabel(path, tmp_path / "again", images=False)
    assert again.manifest.rotation_frame == "camera"
    assert worst_error_deg(again.heads.rotation, standard_rotation(rows[ANGLES])) < 1e-3
    assert evaluate(path, camera).all.geodesic < 0.01
    both_refuse(path, camera, "written as opal", convention="300w-lp")
    with pytest.raises(InputError, match="frame 'camera'"):
        evaluate(path, store)


def test_rows_that_disagree_are_refused(rows, store, tmp_path):
    half = np.arange(len(rows)) % 2
    mixed = rows.assign(convention="300w-lp", rotation_frame=np.array(["camera", "Viewing Ray"])[half])
    both_refuse(saved(mixed, tmp_path / "a.csv"), store, "frames camera and viewing_ray")
    mixed = rows.assign(convention=np.array(["300w-lp", "opal"])[half])
    both_refuse(
        saved(mixed, tmp_path / "b.csv"), store, "written as 300w-lp, but its column convention says opal"
    )


def test_a_frame_that_is_not_known_is_not_claimed(rows, tmp_path):
    assert convert(rows, tmp_path, images=False).manifest.rotation_frame == "unknown"


@pytest.mark.parametrize("count", [2, 16])
def test_radians_are_refused_until_an_option_settles_the_unit(count, rows, store, tmp_path):
    rows = rows[:count]
    small = rows.assign(**np.radians(rows[ANGLES]))
    path = saved(small, tmp_path / "small.csv")
    both_refuse(path, store, "300w-lp-radians if they are radians.*300w-lp-degrees if", convention="300w-lp")
    both_refuse(
        path, store, r"'Rx\(pitch\) Ry\(yaw\) Rz\(roll\) degrees'", convention="Rx(pitch) Ry(yaw) Rz(roll)"
    )
    assert evaluate(path, store, convention="300w-lp-radians").all.geodesic < 0.01
    meant = convert(small, tmp_path, "meant", images=False, convention="300w-lp-degrees")
    np.testing.assert_allclose(meant.heads.euler_deg, small[ANGLES], atol=1e-4)
    named = convert(small.rename(columns={a: f"{a}_deg" for a in ANGLES}), tmp_path, "named", images=False)
    np.testing.assert_allclose(named.heads.euler_deg, small[ANGLES], atol=1e-4)
    both_refuse(saved(rows, tmp_path / "large.csv"), store, "opal-degrees", convention="opal-radians")


def test_poses_in_the_cameras_frame_are_turned_to_the_ray(tmp_path):
    (folder := tmp_path / "biwi" / "01").mkdir(parents=True)
    identity = "1 0 0\n0 1 0\n0 0 1\n\n"
    (folder / "rgb.cal").write_text(f"500 0 320\n0 500 240\n0 0 1\n\n0 0 0 0\n\n{identity}0 0 0\n\n640 480\n")
    (folder / "frame_00003_pose.txt").write_text(f"{identity}300 -100 1000\n")
    ray = relabel(tmp_path / "biwi", tmp_path / "ray", images=False)
    camera = relabel(tmp_path / "biwi", tmp_path / "camera", images=False, camera_frame=True)
    assert worst_error_deg(camera.heads.rotation, ray.heads.rotation) > 15
    export(camera, tmp_path / "out", format="csv")
    path = next((tmp_path / "out").glob("*.csv"))
    assert evaluate(path, ray).all.geodesic < 0.001
    bare = saved(pd.read_csv(path).drop(columns="rotation_frame"), tmp_path / "bare.csv")
    assert evaluate(bare, ray, frame="camera").all.geodesic < 0.001
