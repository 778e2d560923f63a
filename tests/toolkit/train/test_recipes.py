"""The voting network, crops by any box, settings that change after training, and runs of the released presets."""

from dataclasses import asdict

import numpy as np
import pytest
import torch
from support import run_cli
from support.train import TINY

import hpe_convert
from hpe_convert import InputError
from hpe_convert.boxes import box_centre
from hpe_convert.cube import UNIT_CUBE
from hpe_convert.scoring.heads import label_boxes
from hpe_convert.train import (
    CubeNet,
    HeadCrops,
    Model,
    export_onnx,
    find_poses,
    get_recipe,
    load_model,
    samples,
)
from hpe_convert.train.configs import Augmentation
from hpe_convert.train.fitting.released_runs import released_recipe
from hpe_convert.transforms import invert, transform_points
from hpe_datasets.conventions import angles_to_matrix

STILL = asdict(Augmentation(0, 0, 0, 0, 0, 0, 0))


def test_the_voting_network_learns_a_batch_and_its_landmarks(faces):
    torch.manual_seed(0)
    network, batch = (
        get_recipe("best-cpu", **TINY["best-cpu"]).network.build(),
        HeadCrops(faces, 32)[[0, 1, 2, 3]],
    )
    adam, history = torch.optim.Adam(network.parameters(), 2e-3), []
    for _ in range(40):
        history.append(losses := network.loss(network(batch["image"]), batch))
        adam.zero_grad()
        sum(losses.values()).backward()
        adam.step()
    assert all(history[-1][name] < history[0][name] / 3 for name in ("rotation", "votes", "landmarks"))


def test_the_voting_network_mirrors_its_answer_with_the_picture_in_onnx_too(tmp_path, faces):
    import onnxruntime

    torch.manual_seed(0)
    network = get_recipe("best-cpu", **TINY["best-cpu"] | {"trunk": "test_resnet"}).network.build().eval()
    network.head.weight.data *= 300
    Model(network).save(tmp_path / "model.safetensors")
    images = HeadCrops(faces, 32)[[0, 1, 2]]["image"]
    seen, mirrored = (find_poses(network, x).euler_deg for x in (images, images.flip(3)))
    assert np.abs(seen[:, [0, 2]]).max() > 0.3
    np.testing.assert_allclose(angles_to_matrix(mirrored), angles_to_matrix(seen * (-1, 1, -1)), atol=1e-5)
    session = onnxruntime.InferenceSession(export_onnx(tmp_path, tmp_path / "model.onnx"))
    (rotation,) = session.run(["rotation"], {"image": images.numpy()})
    np.testing.assert_allclose(rotation, angles_to_matrix(seen), atol=1e-3)


@pytest.mark.parametrize("landmarks", ["unknown", "absent"])
def test_the_voting_network_learns_without_landmarks(faces, landmarks):
    network, batch = get_recipe("best-cpu", **TINY["best-cpu"]).network.build(), HeadCrops(faces, 32)[[0, 1]]
    batch["landmarks"][:] = torch.nan
    if landmarks == "absent":
        del batch["landmarks"]
    with torch.autocast("cpu", torch.bfloat16):
        losses = network.loss(network(batch["image"]), batch)
    sum(losses.values()).backward()
    assert losses.get("landmarks", 0) == 0
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


def test_any_box_cuts_crops_between_the_protocols_box_and_the_head_box(tmp_path, photos):
    store = hpe_convert.relabel(photos, tmp_path, protocol="fsanet", workers=1)
    rows, recipe = np.arange(len(store)), get_recipe("headposr-cpu", **TINY["headposr-cpu"] | STILL)
    model = samples.untrained_model([store], recipe)
    start, end = box_centre(store.heads.box_xyxy), box_centre(label_boxes(store))
    for any_box in (False, True):
        dataset = samples.training_set(model, [store], recipe.changed({"any_box": any_box}), [rows], None)
        back = invert(dataset[rows.tolist()]["affine"].numpy())
        moved = transform_points([[15.5, 15.5]], back)[:, 0] - start
        share = (moved * (end - start)).sum(1) / ((end - start) ** 2).sum(1)
        np.testing.assert_allclose(moved, share[:, None] * (end - start), atol=1e-3)
        assert -1e-3 < share.min() < 0.2 and share.max() == pytest.approx(0.9 * any_box, abs=0.1)


def test_the_cube_preset_has_single_layer_heads_and_a_checkpoint_without_the_setting_has_two():
    for preset, changes, layers in (
        ("cube", {}, 1),
        ("cube-panoptic", {}, 1),
        ("cube", {"head_layers": 2}, 2),
    ):
        config = get_recipe(preset, trunk="test_resnet", size=32, stages=2, **changes).network
        for head in CubeNet(config).heads.values():
            assert sum(isinstance(layer, torch.nn.Conv2d) for layer in head) == layers


def test_settings_change_how_a_checkpoint_is_read(cube_run):
    vertices = UNIT_CUBE @ angles_to_matrix((40, 20, 10))[:2].T * 4
    vertices[0] += 0.3  # Slopes read this vertex alone, unless edge adjustment spreads its error.
    values = {
        "centre_heat": [9],
        "centre_offset": [0, 0],
        "box_size": [5, 5],
        "displacements": vertices.ravel(),
    }
    values["dimensions"] = np.linalg.norm(angles_to_matrix((40, 20, 10))[:2], axis=0)
    maps = {name: np.reshape(x, (1, -1, 1, 1)).astype(float) for name, x in values.items()}

    def error_deg(**settings):
        config = load_model(cube_run, settings).network.config
        return np.abs(config.read_outputs(maps, 0.3).euler_deg - (40, 20, 10)).mean()

    assert error_deg(angles="slopes", edge_adjustment="false") > 2 * error_deg(angles="slopes") > 0
    assert error_deg(angles="slopes") != pytest.approx(error_deg(), abs=0.1)


def test_a_setting_that_needs_training_is_refused(tmp_path, faces, cube_run, headposr_run):
    for run, setting, message in (
        (cube_run, "gru=false", "Those that can are angles, heatmaps"),
        (cube_run, "angles=pnp", "angles must be one of rotation, slopes"),
        (headposr_run, "angles=slopes", "None can"),
    ):
        result = run_cli("evaluate", run, faces.path, "--set", setting)
        assert result.exit_code == 2 and message in result.stderr
    config = get_recipe("cube-cpu", **TINY["cube-cpu"], heatmaps=False).network
    Model(config.build()).save(tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="trained with heatmaps=false"):
        load_model(tmp_path, {"heatmaps": True})


def test_a_run_of_a_released_preset_goes_on_by_its_own_recipe_but_not_by_another_command():
    network = {"trunk": "resnet18", "stages": 3, "size": 96, "stride": 8, "width": 48, "head_width": 32}
    network |= dict.fromkeys(("gru", "heatmaps", "displacements", "edge_adjustment"), True)
    recorded = {"network": network | {"radius": "centernet"}, "augment": asdict(Augmentation())}
    recorded |= {"epochs": 5, "batch_size": 32, "lr": 2e-3, "schedule": "one-cycle", "step_epochs": 30}
    recorded |= {"weight_decay": 0.05, "box": "stored", "margin": 0.1, "protocol_margin": 0.0}
    recorded |= {"validate_every": 10, "seed": 0}
    begun = released_recipe(recorded, get_recipe("cube-cpu", epochs=5))
    assert (begun.network.trunk, begun.network.any_size, begun.network.head_layers) == ("resnet18", False, 2)
    assert (begun.batch_size, begun.epochs) == (32, 5)
    for changes in ({"epochs": 6}, {"trunk": "resnet34"}, {"angles": "slopes"}):
        assert released_recipe(recorded, get_recipe("cube-cpu", **{"epochs": 5} | changes)) is None
    assert released_recipe(recorded, get_recipe("headposr-cpu")) is None
    assert released_recipe(asdict(begun), get_recipe("cube-cpu", epochs=5)) is None
