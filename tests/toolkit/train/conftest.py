import pytest
from support import run_cli
from support.train import scene, tiny_options, write_store

import hpe_convert
from hpe_convert.synth.faces import write_aflw2000


@pytest.fixture(scope="package", autouse=True)
def one_thread():
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="package")
def photos(tmp_path_factory):
    return write_aflw2000(tmp_path_factory.mktemp("photos"), 31, size_px=96)


@pytest.fixture(scope="package")
def faces(photos, tmp_path_factory):
    """31 images of one head, split into 24 to train on and 7, an odd number, to validate on."""
    store = hpe_convert.relabel(photos, tmp_path_factory.mktemp("faces"), workers=1)
    (store.path / "splits").mkdir()
    rows = [f"{name},{'train' if row < 24 else 'val'}\n" for row, name in enumerate(store.heads["id"])]
    (store.path / "splits" / "s.csv").write_text("id,part\n" + "".join(rows))
    return store


@pytest.fixture(scope="package")
def unsplit_faces(photos, tmp_path_factory):
    return hpe_convert.relabel(photos, tmp_path_factory.mktemp("unsplit"), workers=1)


@pytest.fixture(scope="package")
def scenes(tmp_path_factory):
    """Nine shards with 18 heads; the third head of the three scenes that have one is ignored."""
    return write_store(tmp_path_factory.mktemp("scenes"), [scene(number, [2]) for number in range(9)])


def _trained(preset, faces, folder):
    result = run_cli("train", faces.path, folder, "--split", "s", *tiny_options(preset))
    assert result.exit_code == 0, result.stderr
    return folder


@pytest.fixture(scope="package")
def headposr_run(faces, tmp_path_factory):
    return _trained("headposr-cpu", faces, tmp_path_factory.mktemp("headposr"))


@pytest.fixture(scope="package")
def cube_run(faces, tmp_path_factory):
    return _trained("cube-cpu", faces, tmp_path_factory.mktemp("cube"))
