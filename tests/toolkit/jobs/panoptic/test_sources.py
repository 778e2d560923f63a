"""Layouts, options and bad input."""

import json
import shutil

import cv2
import numpy as np
import pytest
from support import assert_same_labels, run_cli
from support.domes import SIZE_WH, film, label, number_of, numbered, pack, reasons, sequence
from support.pictures import ORIENTATIONS, turned_image, write_turned_video

from hpe_convert import open_store
from hpe_convert.demo import panoptic as demo
from hpe_convert.errors import JobFailed
from hpe_convert.jobs.panoptic import pictures, planning
from hpe_convert.jobs.panoptic.task import ShardTask
from hpe_convert.metrics import geodesic_deg
from hpe_convert.synth.panoptic import actors_at, face_record
from hpe_datasets.errors import InputError
from hpe_datasets.io.orientation import orientation_of
from hpe_datasets.io.video import iter_frames
from hpe_datasets.readers.panoptic import read_calibration
from hpe_datasets.readers.panoptic.labels import BODIES, FACES
from hpe_datasets.readers.panoptic.sequence import still_name


def frames_of(store, camera=0):
    return [int(name[-8:]) for name in store.images["id"] if f"/00_{camera:02d}/" in name]


def assert_true_poses(store, folder):
    """Every head has the pose of the frame in its id."""
    cameras = read_calibration(next(folder.glob("calibration*")))
    for name, rotation in zip(store.heads["id"], store.heads["rotation_camera"], strict=True):
        _, camera, frame, person = name.replace("#", "/").split("/")
        true = cameras.rotation[int(camera[3:])] @ actors_at(int(frame), 2)[int(person)].rotation
        assert geodesic_deg(rotation, true) < 2, name


def label_file(folder, kind, frame):
    return folder / kind.folder / kind.file_name(frame)


def write_still(folder, node, frame, pixels, suffix=".jpg"):
    path = folder / still_name(node, frame, suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), pixels)
    return path


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    return sequence(tmp_path_factory.mktemp("filmed") / "seq", range(5, 130), video_frames=130)


@pytest.mark.parametrize("stride", [1, 2, 7, 25, 60, None])
def test_each_stored_image_is_the_labelled_frame(filmed, tmp_path, monkeypatch, stride):
    monkeypatch.setattr(planning, "PICTURES_PER_SHARD", 37)  # Shards that start between key frames.
    store = label(filmed, tmp_path, stride=stride, images=True, cameras=[1])
    frames = [frame for frame in range(5, 130) if frame % (stride or 60) == 0]
    assert frames_of(store, 1) == [number_of(store.image(row)) for row in range(store.image_count)] == frames
    assert store.images["path"][0] == f"hdVideos/hd_00_01.mp4#{frames[0]}"
    assert_true_poses(store, filmed)


def test_workers_and_no_images_change_no_label(filmed, tmp_path):
    one = label(filmed, tmp_path / "one", stride=9, images=True)
    assert_same_labels(one, label(filmed, tmp_path / "two", stride=9, images=True, workers=2))
    bare = label(filmed, tmp_path / "bare", stride=9)
    assert bare.heads["id"].tolist() == one.heads["id"].tolist()
    np.testing.assert_allclose(bare.heads["cube"], one.heads["cube"], atol=1e-4)


def test_crops_map_back_to_the_frame(filmed, tmp_path):
    whole = label(filmed, tmp_path / "whole", stride=60)
    crops = label(filmed, tmp_path / "crops", stride=60, images=True, crop=0.2, size=48)
    assert crops.image_count == len(whole)
    assert crops.image(0).shape == (48, 48, 3)
    back = crops.images["to_source"]
    np.testing.assert_allclose(
        crops.heads["cube"] @ back[..., :2].mT + back[:, None, :, 2], whole.heads["cube"], atol=0.01
    )


def test_tars_nested_folders_and_litter_give_the_same_store(tmp_path):
    folder = sequence(tmp_path / "seq")
    plain = label(folder, tmp_path / "plain")
    (folder / BODIES.folder).rename(folder / "hd")
    shutil.move(folder / "hd", folder / BODIES.folder / "hd")
    (folder / FACES.folder / f"._{FACES.file_name(9)}").write_bytes(b"litter")
    first = label_file(folder, FACES, 0)
    first.write_text("\ufeff" + json.dumps(json.loads(first.read_text()), indent=1), newline="\r\n")
    pack(folder, FACES.folder)
    assert_same_labels(plain, label(folder, tmp_path / "packed"))


def test_stills_are_stored_untouched_and_each_fault_is_named(tmp_path):
    folder = sequence(tmp_path / "seq", range(9))
    paths = [
        write_still(folder, 0, frame, numbered(frame), ".png" if frame == 1 else ".jpg") for frame in range(9)
    ]
    paths[2].unlink()
    paths[3].write_bytes(paths[3].read_bytes()[:-200])
    write_still(folder, 0, 4, numbered(4)[:100])
    write_still(folder, 0, 5, np.full_like(numbered(5), 16))
    half_green = numbered(6)
    half_green[80:] = (0, 135, 0)
    write_still(folder, 0, 6, half_green)
    for options in ({"size": 32}, {}):
        store = label(folder, images=True, **options)
        faults = ["missing_image", "truncated_image", "wrong_size", "blank_frame", "green_frame"]
        assert list(reasons(store).values()) == faults + ["missing_video"] * 9
    assert [store.image_bytes(row) for row in range(4)] == [
        paths[frame].read_bytes() for frame in (0, 1, 7, 8)
    ]
    assert store.manifest["counts"]["images"] == {"found": 18, "written": 4, "skipped": 14}
    assert store.manifest["counts"]["heads"] == {"found": 36, "written": 8, "skipped": 28}
    film(folder, 0, map(numbered, range(9)))
    assert frames_of(label(folder, images=True)) == list(range(9))


def test_stills_are_not_given_up_for_a_worse_video(tmp_path):
    folder = sequence(tmp_path / "seq")
    for node in (0, 1):
        for frame in range(5):
            write_still(folder, node, frame, numbered(frame))
        video = film(folder, node, map(numbered, range(2)))
    video.write_bytes(b"")
    store = label(folder, images=True)
    assert frames_of(store, 0) == frames_of(store, 1) == list(range(5))
    assert store.manifest["skipped_by_reason"] == {"missing_image": 2}


@pytest.mark.parametrize("options", [{}, {"size": 32}])
def test_a_blank_frame_may_be_noisy(tmp_path, options):
    folder = sequence(tmp_path / "seq", range(2), 1)
    write_still(folder, 0, 0, numbered(0))
    write_still(folder, 0, 1, np.random.default_rng(0).integers(0, 40, numbered(1).shape, np.uint8), ".png")
    assert reasons(label(folder, images=True, **options)) == {"seq/00_00/00000001": "blank_frame"}


def test_one_odd_record_spares_the_frame(tmp_path):
    folder = sequence(tmp_path / "seq", range(4), 1)
    faces = [json.loads(label_file(folder, FACES, frame).read_text()) for frame in range(4)]
    faces[0]["people"][0]["face70"]["visibility"] = None
    faces[1]["people"][0]["face70"]["landmarks"][60:62] = np.nan, -np.inf
    faces[2]["people"][0]["face70"]["landmarks"][60] = "C"
    del faces[3]["people"][0]["id"]
    for frame, content in enumerate(faces):
        label_file(folder, FACES, frame).write_text(json.dumps(content).replace('"C"', "-nan"))
    store = label(folder)
    assert reasons(store) == {"seq/00_00/00000003#-1": "dummy_id"}
    assert np.isfinite(store.heads["rotation"][:, 0, 0]).tolist() == [True] * 7 + [False]
    assert store.heads["note"][-1] == "body_only"
    assert np.isnan(store.heads["landmarks"][[0, 2, 4], 20, 0]).tolist() == [False, True, True]


def test_an_exclusion_from_no_sequence_is_pointed_out(tmp_path, caplog):
    folder = sequence(tmp_path / "seq", range(2), 1)
    (listed := tmp_path / "list.txt").write_text("sqe/1\n")
    for rules in (["seq/0", "sqe/1"], [listed]):
        with pytest.raises(InputError, match="--exclude names 'sqe'"):
            label(folder, exclude=rules)
    listed.write_text("seq/0\nsqe/1\n")
    assert frames_of(label(folder, exclude=[listed])) == [1]
    assert "--exclude names 'sqe'" in caplog.text


def test_a_still_without_labels_is_listed(tmp_path):
    folder = sequence(tmp_path / "seq", [4], 1)
    for frame in (2, 3, 4):
        write_still(folder, 0, frame, numbered(frame))
    assert reasons(label(folder, images=True, stride=2)) == {"seq/00_00/00000002": "missing_json"}


def test_faulty_videos_cost_only_their_own_frames(tmp_path):
    folder = sequence(tmp_path / "seq", camera_count=5, video_frames=6)
    film(folder, 0, map(numbered, range(4)))
    (folder / "hdVideos/hd_00_01.mp4").unlink()
    (folder / "hdVideos/hd_00_02.mp4").write_bytes(b"<html>not found</html>")
    flat = {2: (0, 135, 0), 4: (0, 0, 0)}
    film(
        folder,
        3,
        (np.full((*SIZE_WH[::-1], 3), flat[n], np.uint8) if n in flat else numbered(n) for n in range(6)),
    )
    store = label(folder, images=True)
    assert store.manifest["skipped_by_reason"] == {
        "missing_video": 6,
        "unreadable_video": 6,
        "short_video": 2,
        "green_frame": 1,
        "blank_frame": 1,
    }
    assert [frames_of(store, camera) for camera in (0, 3, 4)] == [[0, 1, 2, 3], [0, 1, 3, 5], list(range(6))]
    assert str(tmp_path) not in (store.path / "skipped.csv").read_text()


def test_faulty_face_files_have_their_own_reasons_and_shift_nothing(tmp_path):
    folder = sequence(tmp_path / "seq", range(12), 1, video_frames=12)
    face = [label_file(folder, FACES, frame) for frame in range(12)]
    face[1].write_bytes(b"")
    face[2].write_bytes(face[2].read_bytes()[:3000])
    face[3].unlink()
    face[4].unlink()
    label_file(folder, BODIES, 4).unlink()
    face[5].write_text('{"version": 0.5, "people": []}')
    face[6].write_text("[1, 2]")
    content = json.loads(face[7].read_text())
    content["people"] += [
        face_record(-1, np.zeros((70, 3))),
        {"id": 8, "face70": {"landmarks": [1, None]}},
    ]
    face[7].write_text(json.dumps(content))
    store = label(folder, images=True)
    assert {name[17:]: reason for name, reason in reasons(store).items()} == {
        "1": "empty_json",
        "2": "truncated_json",
        "3": "missing_json",
        "4": "missing_json",
        "5": "no_people",
        "6": "invalid_json",
        "7#-1": "dummy_id",
        "7#8": "few_landmarks",
    }
    assert frames_of(store) == [number_of(store.image(row)) for row in range(6)] == [0, 7, 8, 9, 10, 11]
    assert_true_poses(store, folder)


def test_a_faulty_body_file_is_counted_once_and_loses_no_head(tmp_path):
    folder = sequence(tmp_path / "seq", video_frames=6)
    label_file(folder, BODIES, 2).write_text('{"bodies": [{"id"')
    store = label(folder, images=True)
    assert store.manifest["skipped_by_reason"] == {"truncated_json": 1}
    assert len(store) == 24
    noted = [
        name for name, note in zip(store.heads["id"], store.heads["note"], strict=True) if "no body" in note
    ]
    assert {name[10:18] for name in noted} == {"00000002"}
    shutil.rmtree(folder / BODIES.folder)
    assert label(folder).manifest["skipped_by_reason"] == {"no_body_data": 1}


@pytest.mark.parametrize("extra_bytes", [0, 100, 2000])
def test_a_truncated_tar_keeps_its_whole_files(tmp_path, extra_bytes):
    folder = sequence(tmp_path / "seq", camera_count=1)
    tar = pack(folder, FACES.folder)
    data = tar.read_bytes()
    tar.write_bytes(data[: data.index(f"{FACES.folder}/{FACES.file_name(4)}".encode()) + extra_bytes])
    store = label(folder)
    assert frames_of(store) == [0, 1, 2, 3]
    assert reasons(store) == dict.fromkeys(
        ["seq/00_00/00000004", "seq/00_00/00000005", "seq/hdFace3d.tar"], "truncated_tar"
    )


def test_one_unusable_sequence_spares_the_others(tmp_path):
    root = tmp_path / "all"
    for name in ("good", "faceless", "uncalibrated", "miscalibrated", "cut"):
        sequence(root / name)
    sequence(root / "late", range(1, 3))
    shutil.rmtree(root / "faceless" / FACES.folder)
    (root / "uncalibrated/calibration_uncalibrated.json").unlink()
    (root / "miscalibrated/calibration_miscalibrated.json").write_text('{"cameras": [{"type": "hd"}]}')
    pack(root / "cut", FACES.folder).write_bytes(b"hdFace")
    store = label(root, stride=5)
    assert set(store.heads["group"]) == {"good"}
    assert store.images["path"][0].startswith("good/")
    assert reasons(store) == {
        "cut": "truncated_tar",
        "faceless": "no_face_data",
        "late": "stride_selects_nothing",
        "miscalibrated": "invalid_calibration",
        "uncalibrated": "missing_calibration",
    }
    with pytest.raises(InputError, match="no face data"):
        label(root / "faceless", tmp_path / "none")


def test_a_thinned_sample_is_taken_whole_and_a_wrong_stride_names_its_frames(tmp_path):
    folder = sequence(tmp_path / "seq", [47, 61, 99, 250])
    store = label(folder, stride=None)
    assert (frames_of(store), reasons(store)) == ([47, 61, 99, 250], {})
    result = run_cli("panoptic", folder, tmp_path / "none", "--stride", 60)
    assert result.exit_code == 2
    assert "47, 61, 99, 250" in result.stderr
    assert not (tmp_path / "none").exists()


def test_command_line_choices(tmp_path):
    for name in ("a", "b", "c"):
        sequence(tmp_path / "all" / name, range(8), 4)
    (tmp_path / "blurred.txt").write_text("# shifted\nb/00_03/00000007\n00_00/6\n")
    options = [
        "--sequences",
        "a,b",
        "--cameras",
        "0,2-3",
        "--stride",
        1,
        "--no-images",
        "--workers",
        1,
        "--json",
    ]
    options += ["--exclude", "0-3,a/4", "--exclude", tmp_path / "blurred.txt"]
    result = run_cli("panoptic", tmp_path / "all", tmp_path / "out", *options)
    assert json.loads(result.stdout)["skipped_by_reason"] == {"excluded": 24 + 3 + 1 + 2}
    kept = {"a": ("57", "567", "567"), "b": ("457", "4567", "456")}
    assert open_store(tmp_path / "out").images["id"].tolist() == [
        f"{name}/00_0{camera}/0000000{frame}"
        for name, lists in kept.items()
        for camera, frames in zip((0, 2, 3), lists, strict=True)
        for frame in frames
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cameras", "left"], "--cameras takes"),
        (["--cameras", "40"], "no HD camera 40; it has 0, 1"),
        (["--cameras", ""], "cameras is empty"),
        (["--sequences", "other"], "it has: seq"),
        (["--exclude", "missing.txt"], "cannot exclude 'missing.txt'"),
        (["--exclude", "9-3"], "cannot exclude"),
        (["--protocol", "whenet"], "directmhp"),
        ([], "missing_video"),
    ],
)
def test_mistakes_are_explained(tmp_path, options, message):
    result = run_cli("panoptic", sequence(tmp_path / "seq"), tmp_path / "out", *options)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_folder_of_something_else_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a Panoptic sequence"):
        label(tmp_path)


def test_a_changed_label_file_is_not_resumed_over(tmp_path):
    folder = sequence(tmp_path / "seq")
    first = label(folder).manifest
    assert label(folder, overwrite=False).manifest == first
    label_file(folder, FACES, 3).write_bytes(b"")
    with pytest.raises(InputError, match="--overwrite"):
        label(folder, overwrite=False)


def test_demo_labels_its_own_video(tmp_path):
    store_path, sheet = demo.run(tmp_path)
    store = open_store(store_path)
    assert (store.image_count, len(store)) == (15, 45)
    assert set(store.heads["note"]) == {"", "hidden"}
    assert np.ptp(store.to_frame()["yaw"]) > 300
    third = list(iter_frames(tmp_path / "panoptic/dome/hdVideos/hd_00_00.mp4"))[2]
    assert cv2.PSNR(cv2.cvtColor(store.image(1), cv2.COLOR_RGB2BGR), third) > 40
    assert cv2.imread(str(sheet)) is not None


@pytest.mark.parametrize("orientation", ORIENTATIONS)
@pytest.mark.parametrize("options", [{}, {"size": 32}])
def test_turned_stills_and_videos_are_stored_upright(tmp_path, orientation, options):
    stores = []
    for name, turn in (("plain", 1), ("turned", orientation)):
        folder = sequence(tmp_path / name / "seq", range(1, 3))
        for frame in (1, 2):
            write_still(folder, 0, frame, numbered(0)).write_bytes(turned_image(numbered(frame), turn))
        write_turned_video(film(folder, 1, [numbered(0)]), map(numbered, range(3)), turn)
        stores.append(label(folder, images=True, **options))
    plain, turned = stores
    assert (reasons(turned), len(turned)) == ({}, 8)
    np.testing.assert_array_equal(turned.heads.cube, plain.heads.cube)
    for row in range(plain.image_count):
        assert orientation_of(turned.image_bytes(row)) == 1
        assert cv2.PSNR(turned.image(row), plain.image(row)) > 35


@pytest.mark.parametrize("part", ["hdImgs", "hdVideos", FACES.folder, BODIES.folder])
def test_files_that_go_away_stop_the_job_and_are_read_next_time(tmp_path, monkeypatch, part):
    folder = sequence(tmp_path / "seq", range(2), video_frames=2)
    for frame in range(2):
        write_still(folder, 0, frame, numbered(frame))
    work = ShardTask.__call__

    def without_the_part(task):
        if (folder / part).exists():
            (folder / part).rename(tmp_path / "away")
        return work(task)

    with monkeypatch.context() as patch:
        patch.setattr(ShardTask, "__call__", without_the_part)
        with pytest.raises(JobFailed, match=part):
            label(folder, images=True)
    (tmp_path / "away").rename(folder / part)
    store = label(folder, images=True, overwrite=False)
    assert (reasons(store), store.image_count) == ({}, 4)


def test_a_lack_of_memory_is_no_skip(tmp_path, monkeypatch):
    def no_memory(*_):
        raise MemoryError

    folder = sequence(tmp_path / "seq", range(1), 1)
    write_still(folder, 0, 0, numbered(0))
    with monkeypatch.context() as patch:
        patch.setattr(pictures, "decode_jpeg", no_memory)
        with pytest.raises(JobFailed, match="out of memory"):
            label(folder, images=True)
    assert reasons(label(folder, images=True, overwrite=False)) == {}
