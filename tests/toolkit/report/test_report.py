"""The report as a file. `test_browser` opens it."""

import base64
import re
import shutil
from dataclasses import replace

import cv2
import numpy as np
from support import run_cli
from support.validate import FAULTS, random_heads, write_store

from hpe_convert.demo import report as demo_step
from hpe_convert.report import write_report


def sections(path):
    return re.findall(r'<section id="(\w+)"', path.read_text("utf-8"))


def pictures(path):
    found = re.findall(r'data:image/jpeg;base64,([^"]+)', path.read_text("utf-8"))
    return [
        cv2.imdecode(np.frombuffer(base64.b64decode(text), np.uint8), cv2.IMREAD_GRAYSCALE) for text in found
    ]


def test_the_demo_step_writes_every_section(rendered, tmp_path):
    shutil.copytree(rendered.path, tmp_path / "relabel" / "store")
    (path,) = demo_step.run(tmp_path)
    assert sections(path) == ["verdict", "coverage", "errors", "skips", "provenance", "worst", "typical"]
    assert [np.median(picture) > 40 for picture in pictures(path)] == [True] * 20


def test_the_images_can_be_left_out(thermal_store, tmp_path):
    path = write_report(thermal_store, tmp_path / "report.html", images=False)
    assert "canthi left out" in path.read_text("utf-8")
    assert [np.percentile(picture, 30) < 32 for picture in pictures(path)] == [True] * 10


def test_a_store_without_landmarks_or_images(tmp_path):
    store = write_store(tmp_path / "bare", replace(random_heads(1), extra={}))
    path = tmp_path / "bare.report.html"
    assert run_cli("report", store.path).stdout == f"{path}\n"
    assert "Labels not checked" in path.read_text("utf-8")
    assert sections(path) == ["verdict", "coverage", "skips", "provenance", "typical"]
    assert "--overwrite" in run_cli("report", store.path).stderr


def test_a_fault_comes_with_its_repair_and_no_folder(tmp_path):
    store = write_store(tmp_path / "wrong", FAULTS["yaw negated"][2](random_heads(40)))
    page = write_report(store).read_text("utf-8")
    assert "hpe-convert relabel wrong OUT --convention opal" in page
    assert str(tmp_path) not in page
