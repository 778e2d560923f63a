"""Every command that reads pictures sees them as a viewer shows them, however they are stored."""

import json
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import savemat
from support import canthus as thermal_scenes
from support.models import require_face_models
from support.pictures import ORIENTATIONS, turned_image, write_turned_video

import hpe_convert
from hpe_convert.synth.faces import aflw2000_variables, random_faces
from hpe_convert.synth.panoptic import render_frames, write_calibration, write_labels
from hpe_convert.synth.thermal import thermal_faces
from hpe_convert.train import predict
from hpe_datasets.readers.landmarks.files import format_ljson
from hpe_datasets.readers.panoptic.sequence import still_name, video_name

CHECKPOINT = Path(__file__).parents[1] / "released" / "checkpoints-1" / "cube-resnet18.safetensors"


@cache
def face():
    return next(random_faces(1, max_yaw_deg=30, size_px=160))


def photo():
    return face().pixels[:, :144]  # Not square, so that a missed turn changes the size too.


def still(path, upright, orientation):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(turned_image(upright, orientation, path.suffix))
    return path


def video(path, upright, orientation):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_turned_video(path, [upright], orientation)


def shown(store, upright):
    """A store's cubes, once its picture is seen to be upright for a decoder that applies tags and one that does not."""
    data = np.frombuffer(store.image_bytes(0), np.uint8)
    for flags in (cv2.IMREAD_UNCHANGED, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH):
        assert np.abs(cv2.imdecode(data, flags).astype(int) - upright).mean() < 2
    assert tuple(store.images.size_wh[0]) == upright.shape[1::-1]
    return store.heads.cube


def relabel_aflw2000(folder, orientation):
    """The published labels are of the pixels as they are, whatever tag a picture has gained since."""
    (folder / "in").mkdir(parents=True)
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(photo()[..., ::-1]).save(folder / "in" / "image00001.jpg", exif=exif, quality=98)
    savemat(folder / "in" / "image00001.mat", aflw2000_variables(face(), np.random.default_rng(0)))
    return shown(hpe_convert.relabel(folder / "in", folder / "out"), photo())


def relabel_a_table(folder, orientation):
    still(folder / "in" / "a.jpg", photo(), orientation)
    (folder / "in" / "poses.csv").write_text("image,yaw,pitch,roll,x1,y1,x2,y2\na.jpg,20,5,0,20,20,120,120\n")
    return shown(hpe_convert.relabel(folder / "in", folder / "out", convention="300w-lp"), photo())


def relabel_landmarks(folder, orientation):
    still(folder / "in" / "a.jpg", photo(), orientation)
    (folder / "in" / "a.ljson").write_bytes(format_ljson(face().landmarks[:, :2]))
    return shown(hpe_convert.relabel(folder / "in", folder / "out"), photo())


def thermal(folder, orientation):
    (warm,) = thermal_faces(1)
    still(folder / "in" / "a.png", warm.pixels, orientation)
    (folder / "in" / "a.ljson").write_bytes(format_ljson(warm.landmarks[:, :2]))
    return shown(hpe_convert.thermal(folder / "in", folder / "out"), warm.pixels)


def panoptic(folder, orientation, write, name):
    cameras = write_calibration(folder / "in", 1, (480, 270))
    write_labels(folder / "in", [0], 2)
    (frame,) = render_frames(cameras, 1, 2)
    write(folder / "in" / name, frame, orientation)
    return shown(hpe_convert.panoptic(folder / "in", folder / "out"), frame)


def panoptic_stills(folder, orientation):
    return panoptic(folder, orientation, still, still_name(0, 0, ".jpg"))


def panoptic_video(folder, orientation):
    return panoptic(folder, orientation, video, video_name(0))


def canthus(folder, orientation, write, name, keypoint_name):
    view = thermal_scenes.scene()
    write(folder / "in" / name, thermal_scenes.grey8(view.celsius), orientation)
    (folder / "in" / keypoint_name).write_text(json.dumps(thermal_scenes.openpose(view.keypoints)))
    table = pd.read_csv(hpe_convert.canthus(folder / "in", folder / "out").table)
    assert table["intensity"].item() > 0.95 * thermal_scenes.grey8(view.celsius).max()
    return table[["right_x", "right_y", "left_x", "left_y"]].to_numpy()


def canthus_stills(folder, orientation):
    return canthus(folder, orientation, still, "a.png", "a_keypoints.json")


def canthus_video(folder, orientation):
    return canthus(folder, orientation, video, "a.mp4", "a_000000000000_keypoints.json")


def predicted(source, folder):
    predict(CHECKPOINT, source, store=folder / "out", threshold=0)
    store = hpe_convert.open_store(folder / "out")
    shown(store, photo())
    return store.images.size_wh


def predict_stills(folder, orientation):
    return predicted(still(folder / "in" / "a.jpg", photo(), orientation), folder)


def predict_video(folder, orientation):
    return predicted(video(folder / "in" / "a.mp4", photo(), orientation), folder)


def annotated(source, folder):
    require_face_models()
    cubes = shown(hpe_convert.annotate(source, folder / "out", faces_only=True), photo())
    return cubes[:, :4]  # The back face moves by more than a pixel with a video's coding noise.


def annotate_stills(folder, orientation):
    return annotated(still(folder / "in" / "a.png", photo(), orientation), folder)


def annotate_video(folder, orientation):
    return annotated(video(folder / "in" / "a.mp4", photo(), orientation), folder)


@pytest.mark.parametrize(
    "command",
    [
        relabel_aflw2000,
        relabel_a_table,
        relabel_landmarks,
        thermal,
        panoptic_stills,
        panoptic_video,
        canthus_stills,
        canthus_video,
        predict_stills,
        predict_video,
        annotate_stills,
        annotate_video,
    ],
)
def test_every_orientation_gives_the_upright_result(command, tmp_path):
    upright, *turned = (command(tmp_path / str(orientation), orientation) for orientation in ORIENTATIONS)
    for orientation, labels in zip(ORIENTATIONS[1:], turned, strict=True):
        np.testing.assert_allclose(labels, upright, atol=1, err_msg=f"orientation {orientation}")
