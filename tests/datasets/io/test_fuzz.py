"""Damaged files end in a result or a named refusal, in each parser that this project wrote."""

import io
from functools import partial

import cv2
import numpy as np
import pytest
from scipy.io import savemat
from support.cameras import matrix_text, r_jpeg
from support.pictures import turned_image

from hpe_datasets.errors import BadSample
from hpe_datasets.io.frames import Entry, Frame
from hpe_datasets.io.matfile import read_mat
from hpe_datasets.io.orientation import drop_orientation
from hpe_datasets.io.stacks import matrix_stack, npy_stack, tiff_stack

TRIALS = 300
CELSIUS = 20 + np.add.outer(np.arange(24), np.arange(32)) / 4
GREY = CELSIUS.astype(np.uint8)


def saved(save, *arguments, **keywords):
    save(stream := io.BytesIO(), *arguments, **keywords)
    return stream.getvalue()


def read_image(data):
    frame = Frame.of(Entry("sample", "sample"), data)
    return frame.thermal(), frame.encoded(), drop_orientation(data, "sample")


def read_stack(open_stack, data):
    stack = open_stack(data)
    return [stack.read(number) for number in range(stack.length)]


read_npy = partial(read_stack, lambda data: npy_stack(io.BytesIO(data), len(data), "sample"))
read_tiff = partial(read_stack, lambda data: tiff_stack(io.BytesIO(data), "sample"))
read_variables = partial(read_mat, names=[b"pose", b"points"], file_name="sample")
VARIABLES = {"pose": np.arange(7.0), "points": np.ones((2, 5), np.float32)}
SAMPLES = {
    "jpeg with exif": (lambda: turned_image(GREY, 6), read_image),
    "png with exif": (lambda: turned_image(GREY, 6, ".png"), read_image),
    "bmp": (lambda: cv2.imencode(".bmp", GREY)[1].tobytes(), read_image),
    "tiff": (lambda: cv2.imencode(".tif", CELSIUS[:4, :4])[1].tobytes(), read_image),
    "tiff pages": (lambda: cv2.imencodemulti(".tif", [GREY[:4, :4]] * 3)[1].tobytes(), read_tiff),
    "tiff doubles": (lambda: cv2.imencodemulti(".tif", [CELSIUS[:4, :4]] * 3)[1].tobytes(), read_tiff),
    "r-jpeg": (lambda: r_jpeg(CELSIUS[:8, :8]), read_image),
    "r-jpeg with png": (lambda: r_jpeg(CELSIUS[:8, :8], png=True), read_image),
    "npy": (lambda: saved(np.save, np.ones((2, 5, 5), np.uint16)), read_npy),
    "matrix": (
        lambda: matrix_text(CELSIUS[:3]).encode(),
        partial(read_stack, partial(matrix_stack, name="sample")),
    ),
    "mat": (lambda: saved(savemat, VARIABLES), read_variables),
    "compressed mat": (lambda: saved(savemat, VARIABLES, do_compression=True), read_variables),
}


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at = int(rng.integers(len(data) if rng.random() < 0.5 else min(len(data), 200)))
        match rng.integers(5):
            case 0:
                del data[at + 1 :]
            case 1:
                data[at : at + 4] = rng.choice([b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff", b"-1,1"]).item()
            case 2:
                data[at : at + 4] = bytes(4)
            case _:
                data[at] = rng.integers(256)
    return bytes(data)


@pytest.mark.parametrize("kind", SAMPLES)
def test_damage_gives_a_result_or_a_named_refusal(kind):
    make, read = SAMPLES[kind]
    sound, rng, refusals = make(), np.random.default_rng(0), []
    assert read(sound)
    for _ in range(TRIALS):
        try:
            read(damaged(sound, rng))
        except BadSample as bad:
            refusals.append(bad)
    assert refusals
    assert all(bad.reason and "sample" in bad.detail and "Error(" not in bad.detail for bad in refusals)
