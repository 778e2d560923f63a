"""Temperatures as cameras export them: R-JPEGs, TIFFs of doubles and matrices of text."""

import io

import cv2
import numpy as np
import pandas as pd
import pytest
from support.cameras import matrix_text, r_jpeg

from hpe_datasets.errors import InputError
from hpe_datasets.io.flir import read_flir
from hpe_datasets.io.frames import FileFrames
from hpe_datasets.io.images import decode_image

RNG = np.random.default_rng(0)
Y, X = np.mgrid[:30, :40]
CELSIUS = (22 + 14 * np.exp(-((X - 15) ** 2 + (Y - 12) ** 2) / 60) + RNG.normal(0, 0.03, X.shape)).round(2)


def values_in(path):
    return [frame.thermal().values for frame in FileFrames(path).frames()]


@pytest.mark.parametrize("png", [False, True])
@pytest.mark.parametrize("order", "<>")
def test_r_jpegs_of_either_byte_order(order, png):
    data = r_jpeg(CELSIUS, 2, order, png, emissivity=0.95)
    assert read_flir(data, "a") == pytest.approx(CELSIUS, abs=0.02)


def test_another_emissivity_replaces_the_files_own():
    data = r_jpeg(CELSIUS, emissivity=0.9, true_emissivity=0.98)
    assert read_flir(data, "a").max() > CELSIUS.max() + 1
    assert read_flir(data, "a", 0.98) == pytest.approx(CELSIUS, abs=0.02)


def test_real_r_jpegs_agree_with_flyr(samples):
    flyr = pytest.importorskip("flyr")
    for name in ("no_faces/ax8.jpg", "no_faces/flir_example.jpg", "camera_exports/IR_56020.jpg"):
        data = (samples / "radiometric" / name).read_bytes()
        assert np.abs(read_flir(data, name) - flyr.unpack(io.BytesIO(data)).celsius).max() < 1e-3


def test_every_real_export_gives_degrees(samples):
    frames = values_in(samples / "radiometric" / "camera_exports")
    assert [values.shape for values in frames] == [(240, 320), (480, 640), (348, 464)]
    assert all(15 < np.median(values) < 40 for values in frames)


def test_tiffs_of_doubles_with_one_page_or_many(tmp_path):
    cv2.imwrite(str(tmp_path / "a.tif"), CELSIUS)
    cv2.imwritemulti(str(tmp_path / "b.tif"), [CELSIUS + 1, CELSIUS + 2, CELSIUS + 3])
    frames = list(FileFrames(tmp_path).frames())
    assert [frame.entry.path for frame in frames] == ["a.tif", "b.tif#0", "b.tif#1", "b.tif#2"]
    for step, frame in enumerate(frames):
        assert frame.size_wh == (40, 30)
        assert frame.thermal().values == pytest.approx(CELSIUS + step, abs=1e-4)
        assert decode_image(frame.encoded()) == pytest.approx(CELSIUS + step, abs=1e-4)


def flir_tools(values, number=1):
    return f"Frame {number}" + "".join(f",{line}\n" for line in matrix_text(values).splitlines())


MATRICES = {
    "commas": matrix_text(CELSIUS),
    "spaces": matrix_text(CELSIUS, "  "),
    "tabs and decimal commas": matrix_text(CELSIUS, "\t", ","),
    "semicolons at the ends too": matrix_text(CELSIUS, ";", ",").replace("\n", ";\r\n"),
    "a title and a footer": "\ufeffCamera,T540\nUnit,\N{DEGREE SIGN}C\n\n"
    + matrix_text(CELSIUS)
    + "\nMax,36\n",
    "pandas": pd.DataFrame(CELSIUS).to_csv(),
    "pandas without an index": pd.DataFrame(CELSIUS).to_csv(index=False),
    "FLIR Tools": "File:,a.jpg\n\n" + flir_tools(CELSIUS),
}


@pytest.mark.parametrize("form", MATRICES)
def test_a_matrix_as_people_save_it(form, tmp_path):
    (tmp_path / "a.csv").write_bytes(MATRICES[form].encode())
    (values,) = values_in(tmp_path)
    assert values == pytest.approx(CELSIUS, abs=1e-4)


def test_titled_frames_in_one_file_are_a_stack(tmp_path):
    (tmp_path / "a.csv").write_text(flir_tools(CELSIUS) + "\n" + flir_tools(CELSIUS + 1, 2))
    assert np.array(values_in(tmp_path)) == pytest.approx(np.array([CELSIUS, CELSIUS + 1]), abs=1e-4)


FACE = np.column_stack([200 + 40 * np.cos(np.arange(68) / 6), 120 + 50 * np.sin(np.arange(68) / 6)])
FACES = FACE + RNG.normal(0, 25, (40, 1, 2))
TABLES = {
    "x and y in turn": matrix_text(FACES.reshape(40, -1)),
    "all x and then all y": matrix_text(FACES.transpose(0, 2, 1).reshape(40, -1)),
    "named columns": pd.DataFrame(CELSIUS).add_prefix("x").to_csv(index=False),
    "named rows": pd.DataFrame(CELSIUS, [f"{n}.png" for n in range(30)]).to_csv(header=False),
    "fractions": matrix_text(FACES.reshape(40, -1) / 320, " "),
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_of_labels_is_no_frame(form, tmp_path):
    (tmp_path / "a.csv").write_text(TABLES[form])
    with pytest.raises(InputError, match=r"a\.csv is text, but no matrix"):
        FileFrames(tmp_path)


@pytest.mark.parametrize(("fault", "cause"), [("hot,", "'hot' is not a number"), ("1,", "41 values")])
@pytest.mark.parametrize("line", [2, 15, 28])
def test_a_broken_matrix_is_listed_with_its_line(fault, cause, line, tmp_path):
    lines = matrix_text(CELSIUS).splitlines()
    lines[line - 1] = fault + lines[line - 1]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    (unread,) = FileFrames(tmp_path).frames()
    assert unread.detail.startswith(f"a.csv, line {line}: {cause}")


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_every_view_of_a_frame_is_turned(degrees, tmp_path):
    (tmp_path / "a.jpg").write_bytes(r_jpeg(CELSIUS, 2))
    cv2.imwrite(str(tmp_path / "b.tif"), CELSIUS)
    np.save(tmp_path / "c.npy", CELSIUS)
    source = FileFrames(tmp_path)
    assert source.turned(degrees).stamp() != source.stamp()
    for frame in source.turned(degrees).frames():
        assert frame.thermal().values == pytest.approx(np.rot90(CELSIUS, -degrees // 90), abs=0.02)
        assert frame.pixels().shape[:2] == decode_image(frame.encoded()).shape[:2] == frame.size_wh[::-1]
    with pytest.raises(InputError, match="90, 180 or 270"):
        source.turned(45)
