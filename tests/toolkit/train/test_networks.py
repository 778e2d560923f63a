"""Both networks with their options, checkpoints and ONNX."""

import pickle

import numpy as np
import pytest
import torch
from support import run_cli
from support.train import TINY

import hpe_convert
from hpe_convert.train import CubeConfig, CubeNet, HeadPosr, WholeImages, get_recipe, load_model
from hpe_convert.train.checkpoints import load_state, save_state
from hpe_convert.train.networks.blocks import rows_to_rotation
from hpe_convert.train.networks.cube.layers import HEADS, _ConvGru
from hpe_datasets.rotations import is_rotation


def test_the_papers_cube_network_has_seven_maps_at_stride_4():
    with torch.no_grad():
        maps = CubeNet(CubeConfig())(torch.zeros(1, 3, 64, 96, dtype=torch.uint8))
    assert {name: x.shape for name, x in maps.items()} == {
        name: (1, n, 16, 24) for name, (n, _) in HEADS.items()
    }


def test_on_one_cell_the_conv_gru_is_torchs_gru():
    ours, theirs = _ConvGru(4), torch.nn.GRUCell(4, 4)
    # Ours gates the new state where torch gates the old one.
    sign = torch.tensor([1.0, -1, 1]).repeat_interleave(4)
    theirs.weight_ih.data = ours.from_input.weight[..., 1, 1] * sign[:, None]
    theirs.weight_hh.data = ours.from_state.weight[..., 1, 1] * sign[:, None]
    theirs.bias_ih.data, theirs.bias_hh.data = ours.from_input.bias * sign, torch.zeros(12)
    x, state = torch.randn(2, 4), None
    for step in ours(x[..., None, None]):
        state = theirs(x, state)
        torch.testing.assert_close(step[..., 0, 0], state)


def assert_every_weight_learns_in_bf16(network, batch):
    with torch.autocast("cpu", torch.bfloat16):
        loss = sum(network.loss(network(batch["image"]), batch).values())
    loss.backward()
    assert loss.isfinite()
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in network.parameters())


@pytest.mark.parametrize("off", [None, "gru", "heatmaps", "displacements", "edge_adjustment"])
def test_cube_ablations(scenes, off):
    recipe = get_recipe("cube-cpu", **TINY["cube-cpu"], **({off: False} if off else {}))
    network = CubeNet(recipe.network)
    assert len(network.heads) == 7 - {"heatmaps": 2, "displacements": 1, "edge_adjustment": 1}.get(off, 0)
    assert (network.gru is None) == (off == "gru")
    assert_every_weight_learns_in_bf16(network, WholeImages(scenes, 32)[[0, 1, 2]])


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("eh38", {}),
        ("eh64", {"trunk": "resnet18", "position": "sine", "head": "sum"}),
        ("eh38", {"trunk": "resnet34", "position": "none", "head": "linear", "activation": "gelu"}),
        ("eh38", {"trunk": "resnet18", "width": 32, "heads": 16, "layers": 1, "output": "rotation"}),
    ],
)
def test_headposr_options(preset, changes):
    batch = {
        "image": torch.randint(255, (2, 3, 64, 64)).byte(),
        "euler_deg": torch.ones(2, 3),
        "rotation": torch.eye(3),
    }
    assert_every_weight_learns_in_bf16(HeadPosr(get_recipe(preset, **changes).network), batch)


def test_any_two_rows_give_a_rotation_and_a_rotation_gives_itself():
    torch.manual_seed(0)
    rotation = rows_to_rotation(torch.randn(50, 2, 3))
    assert is_rotation(rotation.numpy()).all()
    torch.testing.assert_close(rows_to_rotation(rotation[:, :2] * 3), rotation)


def test_state_keeps_integer_keys_and_tensors(tmp_path):
    save_state(tmp_path / "s", {"state": {0: {"step": torch.tensor(3.0)}}, "rates": [0.1, None]})
    assert load_state(tmp_path / "s") == {"state": {0: {"step": torch.tensor(3.0)}}, "rates": [0.1, None]}


def test_pickles_and_cut_files_are_refused(tmp_path, faces, headposr_run):
    (tmp_path / "pickled.ckpt").write_bytes(pickle.dumps({"weights": {}}))
    (tmp_path / "cut.safetensors").write_bytes((headposr_run / "model.safetensors").read_bytes()[:-9])
    for name in ("pickled.ckpt", "cut.safetensors"):
        result = run_cli("evaluate", tmp_path / name, faces.path)
        assert result.exit_code == 2 and f"{name}: not a whole checkpoint" in result.stderr


@pytest.mark.parametrize("run", ["headposr_run", "cube_run"])
def test_onnx_runtime_reproduces_the_network(run, request, tmp_path, faces):
    import onnxruntime

    folder, path = request.getfixturevalue(run), tmp_path / "model.onnx"
    assert run_cli("onnx", folder, path).exit_code == 0
    assert run_cli("onnx", folder, path).exit_code == 2
    assert b"hpe_convert/train" not in path.read_bytes()
    session = onnxruntime.InferenceSession(path)
    for count in (1, 3):
        images = torch.randint(255, (count, 3, 32, 32), dtype=torch.uint8)
        with torch.no_grad():
            expected = load_model(folder).network(images)
        for name, values in (expected if isinstance(expected, dict) else {"rotation": expected}).items():
            np.testing.assert_allclose(session.run([name], {"image": images.numpy()})[0], values, atol=1e-4)

    # With no options, the file scores and predicts as its checkpoint does.
    finds = {"threshold": 0.05, "min_iou": 1e-9} if run == "cube_run" else {}
    crops = hpe_convert.relabel(faces, tmp_path / "crops", crop=0.4, workers=1)
    for store in (faces, crops):
        ours, exported = (hpe_convert.evaluate(x, store, keep_learnt=True, **finds) for x in (folder, path))
        assert (exported.box, exported.all.count) == (ours.box, ours.all.count) and ours.all.count
        assert exported.all.geodesic == pytest.approx(ours.all.geodesic, abs=0.05)
        assert "cannot tell which heads it learnt from" in exported.notes[0]
    options = {"threshold": 0.05} if finds else {"boxes": faces.path}
    ours, exported = (hpe_convert.predict(x, faces.path, **options).found[0] for x in (folder, path))
    np.testing.assert_allclose(exported.box_xyxy, ours.box_xyxy, atol=0.05)
    np.testing.assert_allclose(exported.euler_deg, ours.euler_deg, atol=0.05)
    refused = run_cli("evaluate", path, faces.path, "--channels", "bgr")
    assert refused.exit_code == 2 and "--channels does not apply" in refused.stderr
