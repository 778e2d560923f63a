"""A network that the package does not have, added by one class and one entry in the table."""

import json
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from support import run_cli

from hpe_convert import InputError
from hpe_convert.train import Model, Network, PoseNet, get_recipe, load_model, predict
from hpe_convert.train.networks import table
from hpe_convert.train.networks.recipes import short_recipe


@dataclass(frozen=True)
class Pooled(Network):
    name = "pooled"
    title = "the pooled network"
    finds_heads = False

    gain_deg: float = 30.0

    @classmethod
    def presets(cls):
        return {"pooled-tiny": short_recipe(cls("test_resnet", 2, 32), epochs=2)}

    def build(self):
        return PooledLayers(self)


class PooledLayers(PoseNet):
    def __init__(self, config):
        super().__init__(config)
        self.output_names = ["euler_deg"]
        self.head = torch.nn.Linear(self.map_shapes[-1].channels, 3)

    def forward(self, images):
        return self.head(self.features(images)[-1].mean((2, 3))) * self.config.gain_deg

    def loss(self, output, batch):
        return {"squares": (output - batch["euler_deg"]).square().mean()}


def test_a_new_network_works_in_every_command(tmp_path, monkeypatch, faces, photos):
    import onnxruntime

    monkeypatch.setattr(table, "NETWORKS", [*table.NETWORKS, Pooled])
    run, options = tmp_path / "run", ["--weights", "none", "--precision", 32, "--batch-size", 8, "--json"]
    result = run_cli(
        "train", faces.path, run, "--preset", "pooled-tiny", "--set", "gain_deg=45", "--split", "s", *options
    )
    trained = json.loads(result.stdout)
    assert trained["finished"] and trained["squares"] == trained["loss"]

    network = load_model(run).network
    assert network.config == Pooled("test_resnet", 2, 32, gain_deg=45)
    scores = json.loads(run_cli("evaluate", run, faces.path, "--split", "s", "--json").stdout)
    assert scores["count"] == 7 and scores["mae"] == pytest.approx(trained["val_mae"], abs=1e-3)

    assert predict(run, photos, boxes=faces.path, table=tmp_path / "t.csv").head_count == 31
    from_table = run_cli("evaluate", tmp_path / "t.csv", faces.path, "--split", "s", "--json")
    assert json.loads(from_table.stdout)["mae"] == pytest.approx(scores["mae"], abs=1e-3)
    assert "the pooled network does not find heads" in run_cli("predict", run, photos, "--boxes", run).stderr

    assert run_cli("onnx", run, tmp_path / "m.onnx").exit_code == 0
    images = torch.randint(255, (3, 3, 32, 32), dtype=torch.uint8)
    (angles,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
        ["euler_deg"], {"image": images.numpy()}
    )
    np.testing.assert_allclose(angles, network(images).detach(), atol=1e-3)


def test_a_checkpoint_of_a_network_that_is_not_listed_says_so(tmp_path):
    Model(Pooled("test_resnet", 2, 32).build()).save(tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"unknown network 'pooled'.*cube, headposr"):
        load_model(tmp_path)


def test_the_help_lists_every_preset_and_no_two_share_a_name():
    names = [name for network in table.NETWORKS for name in network.presets()]
    assert len(set(names)) == len(names)
    assert ",".join(names) in "".join(run_cli("train", "--help").stdout.split())
    assert get_recipe("EH64").network.layers == 6


def test_settings_are_checked_before_torch_is_imported(tmp_path):
    arguments = ["train", tmp_path, tmp_path, "--preset", "cube", "--set", "trunk=local-dir:x"]
    command = [sys.executable, "-X", "importtime", "-m", "hpe_convert", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and "plain name of a timm model" in result.stderr
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported and "torch" not in imported
