"""timm's models as trunks: names, strides, normalisation and weights."""

import json
import pickle

import huggingface_hub
import pytest
import timm
import torch
from safetensors.torch import save_file
from support import run_cli
from support.train import TINY, tiny_options

from hpe_convert import InputError
from hpe_convert.train import HeadPosrConfig, Model, get_recipe, load_model, predict
from hpe_convert.train.checkpoints import load_state, save_state
from hpe_convert.train.networks.trunks import (
    feature_maps,
    freeze_unused_weights,
    load_trunk_weights,
    make_trunk,
)


def noise(size):
    return torch.randint(255, (2, 3, size, size), dtype=torch.uint8, generator=torch.manual_seed(0))


def tiny(preset, **changes):
    return get_recipe(preset, **TINY[preset] | changes).network.build()


@pytest.mark.parametrize(
    ("name", "published", "classifier"),
    [
        ("resnet18", 11_689_512, 513_000),
        ("resnet34", 21_797_672, 513_000),
        ("resnet50", 25_557_032, 2_049_000),
        ("dla34", 15_742_104, 513_000),
    ],
)
def test_trunks_have_the_published_number_of_parameters(name, published, classifier):
    with torch.device("meta"):
        trunk = make_trunk(HeadPosrConfig(name, 4))
    assert sum(weight.numel() for weight in trunk.parameters()) == published - classifier


def test_dla34_has_its_published_names_and_shapes(samples):
    expected = json.loads((samples / "expected" / "timm_dla34_keys.json").read_text())
    ours = {name: list(x.shape) for name, x in make_trunk(HeadPosrConfig("dla34", 4)).state_dict().items()}
    assert ours == {name: shape for name, shape in expected.items() if not name.startswith("fc.")}


@pytest.mark.parametrize(
    ("trunk", "stages", "shapes"),
    [
        ("convnext_atto", 2, [(40, 16), (80, 8)]),
        ("mobilenetv3_small_050.lamb_in1k", 3, [(8, 16), (16, 8), (24, 4)]),
        ("swin_tiny_patch4_window7_224", 2, [(96, 16), (192, 8)]),  # Channels last, and made for one size.
        ("test_vit", 1, [(64, 4)]),  # All its maps are at stride 16.
        ("inception_v3", 1, [(192, 12)]),  # Its convolutions are not padded.
    ],
)
def test_a_trunk_brings_its_own_strides_and_comes_back_from_a_checkpoint(tmp_path, trunk, stages, shapes):
    network = tiny("headposr-cpu", trunk=trunk, stages=stages, size=64).eval()
    assert [x.shape[1:] for x in network.features(noise(64))] == [(n, side, side) for n, side in shapes]
    Model(network).save(tmp_path / "model.safetensors")
    torch.testing.assert_close(load_model(tmp_path).network(noise(64)), network(noise(64)))


@pytest.mark.parametrize("name", ["resnet18", "convnext_atto", "tf_efficientnet_lite0"])
def test_a_short_trunk_computes_what_the_whole_model_of_its_weights_does(tmp_path, name):
    """timm renames ConvNeXt's layers in a trunk, and the EfficientNet is not normalised as ImageNet's are."""
    whole, config = timm.create_model(name).eval(), HeadPosrConfig(name, 2)
    save_file(whole.state_dict(), tmp_path / "w.safetensors")
    trunk = make_trunk(config).eval()
    load_trunk_weights(trunk, config, str(tmp_path / "w.safetensors"))
    mean, std = (torch.tensor(whole.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    maps = whole.forward_intermediates((noise(64) / 255 - mean) / std, intermediates_only=True)
    expected = [x for x in maps if x.shape[-1] in (16, 8)]
    torch.testing.assert_close(feature_maps(trunk, noise(64)), expected, atol=1e-4, rtol=1e-4)


def test_weights_that_are_anothers_or_incomplete_or_pickled_are_refused(tmp_path):
    config, path = HeadPosrConfig("resnet18", 2), tmp_path / "w.safetensors"
    trunk = make_trunk(config)
    own = trunk.state_dict()
    for weights, message in [
        (make_trunk(HeadPosrConfig("resnet50", 2)).state_dict(), "do not fit resnet18"),
        ({name: x for name, x in own.items() if name != "bn1.running_var"}, "bn1.running_var is missing"),
        ({}, "another network's weights"),
    ]:
        save_file(weights, path)
        with pytest.raises(InputError, match=message):
            load_trunk_weights(trunk, config, str(path))
    (tmp_path / "w.pth").write_bytes(pickle.dumps({}))
    with pytest.raises(InputError, match=r"not a readable \.safetensors file"):
        load_trunk_weights(trunk, config, str(tmp_path / "w.pth"))


def test_published_weights_are_asked_of_the_hub_as_safetensors_only(tmp_path, monkeypatch):
    config, asked = HeadPosrConfig("resnet18.tv_in1k", 1), []
    published, trunk = make_trunk(config), make_trunk(config)
    save_file(published.state_dict(), tmp_path / "w")

    def download(*names):
        asked.append(names)
        return tmp_path / "w"

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    load_trunk_weights(trunk, config, "imagenet")
    assert asked == [("timm/resnet18.tv_in1k", "model.safetensors")]
    assert torch.equal(trunk.conv1.weight, published.conv1.weight)


@pytest.mark.parametrize(
    ("preset", "changes", "message"),
    [
        ("headposr-cpu", {"trunk": "resnet19"}, "timm has no model 'resnet19'"),
        ("headposr-cpu", {"trunk": "resnet18.nosuch"}, "no weights with the tag"),
        ("headposr-cpu", {"trunk": 18}, "trunk must be of type str"),
        ("headposr-cpu", {"trunk": "test_vit"}, "strides [16], which are too few for stages=2"),
        ("headposr-cpu", {"trunk": "inception_v3", "stages": 4}, "does not run at size 32"),
        ("cube-cpu", {"trunk": "inception_v3", "size": 64}, "maps that halve from 16 cells"),
    ],
)
def test_an_unknown_or_unfit_trunk_is_refused(tmp_path, faces, preset, changes, message):
    result = run_cli("train", faces.path, tmp_path / "run", *tiny_options(preset, **changes))
    assert result.exit_code == 2 and message in result.stderr
    assert not (tmp_path / "run").exists()


def test_a_model_without_feature_maps_is_refused(monkeypatch):
    def classifier_only(*_, **__):
        raise RuntimeError("features_only not implemented")

    monkeypatch.setattr(timm, "create_model", classifier_only)
    with pytest.raises(InputError, match=r"no feature maps of resnet18.*not implemented"):
        make_trunk(HeadPosrConfig("resnet18"))


@pytest.mark.parametrize("name", ["hf-hub:timm/resnet18", "hf_hub:resnet18", "local-dir:.", "timm/resnet18"])
def test_a_checkpoint_cannot_send_timm_to_a_place(tmp_path, headposr_run, monkeypatch, name):
    state = load_state(headposr_run / "model.safetensors")
    state["config"]["trunk"] = name
    save_state(tmp_path / "model.safetensors", state)
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: pytest.fail("timm was given the name"))
    with pytest.raises(InputError, match=r"model\.safetensors: trunk must be the plain name"):
        load_model(tmp_path)


def test_a_trunk_made_for_one_size_refuses_another_in_predict(tmp_path, photos):
    Model(tiny("cube-cpu", trunk="swin_tiny_patch4_window7_224")).save(tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="does not run at size 64"):
        predict(tmp_path, photos, size=64)


def test_a_mobilenet_drops_the_blocks_past_its_last_map():
    assert len(tiny("headposr-cpu", trunk="mobilenetv3_small_050").trunk.blocks) == 2


def test_only_layers_past_the_last_map_are_frozen():
    network = tiny("headposr-cpu", trunk="mobilenetv3_small_050")
    network.trunk.blocks.append(torch.nn.Conv2d(16, 4, 1))
    freeze_unused_weights(network.trunk, network.config)
    sum(x.sum() for x in network.features(noise(32))).backward()
    assert all(weight.requires_grad == (weight.grad is not None) for weight in network.trunk.parameters())
    blocks = network.trunk.blocks
    assert blocks[1][0].conv_pw.weight.requires_grad and not blocks[2].weight.requires_grad
