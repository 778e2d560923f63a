import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import run_cli
from support.canthus import grey8, read_rows, scene, write_keypoints

from hpe_convert.jobs.canthus import CanthusMeter, canthus, task
from hpe_convert.synth.thermal import thermal_faces
from hpe_datasets.io.radiometric import to_grey8
from hpe_datasets.io.video import iter_frames, probe_video, write_video

RELEASED = Path(__file__).parents[3] / "released"
FRAMES = 14


def contents(folder):
    """Every file's bytes, but for videos, which x264 does not always encode alike."""
    return {
        path.relative_to(folder): path.is_file() and (path.suffix == ".mp4" or path.read_bytes())
        for path in folder.rglob("*")
    }


@pytest.mark.parametrize("finder", ["keypoints", "detector"])
def test_a_video_goes_on_where_it_stopped_with_the_same_tracks(finder, request, tmp_path, monkeypatch):
    if finder == "detector":
        request.getfixturevalue("detector")
        pair = np.hstack([face.pixels for face in thermal_faces(2, max_yaw_deg=20, size_wh=(240, 200))])
        frames, points = [np.roll(to_grey8(pair), n, axis=1) for n in range(FRAMES)], "detector"
    else:
        views = scene(nose_xy=(80, 130)), scene(nose_xy=(240, 130))
        frames = [grey8(np.maximum(views[0].celsius + 0.1 * n, views[1].celsius)) for n in range(FRAMES)]
        rows = [(f"v.mp4#{n}", view.keypoints) for n in range(FRAMES) for view in views[:: -1 if n else 1]]
        points = write_keypoints(tmp_path / "k.csv", rows)
    write_video(
        clip := tmp_path / "v.mp4", (cv2.cvtColor(f, cv2.COLOR_GRAY2BGR) for f in frames), 10, crf="5"
    )
    in_one_piece = canthus(clip, tmp_path / "one", keypoints=points)
    assert {row["face"] for row in read_rows(in_one_piece.table)} == {"0", "1"}
    monkeypatch.setattr(task, "PIECE_FRAMES", 4)
    whole = canthus(clip, tmp_path / "whole", keypoints=points, overlays=True)
    assert whole.table.read_bytes() == in_one_piece.table.read_bytes()
    overlay = whole.path / "overlays" / "v.mp4"
    assert (len(list(iter_frames(overlay))), probe_video(overlay).fps) == (FRAMES, 10)

    calls, update = [], CanthusMeter.update

    def stop_once(*arguments, **more):
        calls.append(None)
        if len(calls) == 10:
            raise KeyboardInterrupt
        return update(*arguments, **more)

    monkeypatch.setattr(CanthusMeter, "update", stop_once)
    with pytest.raises(KeyboardInterrupt):
        canthus(clip, tmp_path / "out", keypoints=points, overlays=True)
    canthus(clip, tmp_path / "out", keypoints=points, overlays=True)
    assert len(calls) == 10 + FRAMES - 8
    assert contents(tmp_path / "out") == contents(whole.path)
    for ours, usual in zip(iter_frames(tmp_path / "out/overlays/v.mp4"), iter_frames(overlay), strict=True):
        assert cv2.absdiff(ours, usual).mean() < 1


def test_a_released_result_is_replaced_but_for_the_users_files(tmp_path):
    out = shutil.copytree(RELEASED / "canthus-1", tmp_path / "out")
    (out / "overlays" / "mine.png").write_text("mine")
    command = ("canthus", RELEASED / "thermal-1", out, "--keypoints", "labels", "--unit", "centikelvin")
    assert "--overwrite" in run_cli(*command).stderr
    assert run_cli(*command, "--overwrite", "--workers", 1).exit_code == 0
    assert [path.name for path in (out / "overlays").iterdir()] == ["mine.png"]
    released = read_rows(RELEASED / "canthus-1" / "canthi.csv")
    for row, old in zip(read_rows(out / "canthi.csv"), released, strict=True):
        assert list(row)[: len(old)] == list(old)
        assert all(row[name] == old[name] for name in ("image", "reason", "yaw", "left_x", "left_region_k4"))
        assert float(row["celsius"] or 0) == pytest.approx(float(old["celsius"] or 0), abs=0.25)


def test_a_cluster_gives_the_same_result(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"keypoints": "labels", "overlays": True}
    canthus(RELEASED / "thermal-1", tmp_path / "here", **options)
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        canthus(RELEASED / "thermal-1", tmp_path / "there", scheduler=cluster.scheduler_address, **options)
    assert contents(tmp_path / "there") == contents(tmp_path / "here")
