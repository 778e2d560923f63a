import json

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import run_cli
from support.models import require_all_models

from hpe_convert import InputError, synthesise
from hpe_convert.boxes import box_iou, scale_boxes
from hpe_convert.finders.any_side import AnySideSearch
from hpe_convert.finders.labeller import Labeller
from hpe_convert.metrics import geodesic_deg
from hpe_convert.store.frames import open_frames
from hpe_convert.train import get_recipe, load_model, normalise
from hpe_convert.train.inference.any_side import SURE_SCORE, AnySide
from hpe_convert.train.networks.any_side import TRUNK, layers, weights
from hpe_convert.train.networks.any_side.backbone import Backbone
from hpe_datasets.io.images import decode_image


@pytest.fixture(scope="module")
def backbone_weights():
    require_all_models()
    return load_file(weights.backbone_file())


@pytest.fixture(scope="module")
def network(backbone_weights):
    return AnySide()


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """Of a seed that the shipped heads did not learn from."""
    return synthesise(tmp_path_factory.mktemp("people"), count=8, width=160, seed=77, workers=1)


def subjects(store):
    """Each portrait's pixels, with its subject's box and rotation."""
    heads = store.heads
    for row in np.flatnonzero(np.char.endswith(list(heads.id), "#0") & ~heads.ignore):
        yield decode_image(store.image_bytes(heads.image[row])), heads.box_xyxy[row], heads.rotation[row]


def test_the_backbone_is_timms_and_eight_bits_change_it_little(backbone_weights, people):
    import timm

    with torch.device("meta"):
        theirs = timm.create_model(TRUNK, dynamic_img_size=True)
    theirs.load_state_dict(backbone_weights, assign=True)
    ours = Backbone()
    ours.load_state_dict(backbone_weights)
    images = torch.from_numpy(next(subjects(people))[0][None, :112, :140]).flip(3).permute(0, 3, 1, 2)
    with torch.no_grad():
        maps = theirs.forward_intermediates(normalise(images), indices=[7, 11], intermediates_only=True)
    wanted = torch.cat([torch.nn.functional.layer_norm(x.movedim(1, 3), (384,)) for x in maps], 3).movedim(
        3, 1
    )
    torch.testing.assert_close(ours(images), wanted, atol=2e-3, rtol=0)
    ours.for_inference(load_file(weights.HEADS_FILE)["ranges"].float())
    assert (ours(images) - wanted).norm() < 0.2 * wanted.norm()


def test_it_finds_and_poses_people_from_every_side(network, people):
    errors_deg = []
    for pixels, box, rotation in subjects(people):
        found = network.find(pixels)
        best = box_iou(found.box_xyxy, box).argmax()
        assert box_iou(found.box_xyxy[best], box) > 0.6
        assert 0 < found.expected_error_deg[best] <= 180
        errors_deg.append(geodesic_deg(found.rotation[best], rotation))
    assert np.median(errors_deg) < 15


def test_a_small_head_is_found_in_the_far_tile_of_a_wide_picture(network, people):
    pixels, box, _ = max(subjects(people), key=lambda subject: subject[2][2, 2])
    wide = np.full((130, 900, 3), 120, np.uint8)
    wide[70:120, 800:850] = cv2.resize(pixels, (50, 50), interpolation=cv2.INTER_AREA)
    found = network.find(wide)
    assert box_iou(found.box_xyxy[0], box * 50 / 160 + (800, 70, 800, 70)) > 0.5


def test_a_rough_box_is_refined_and_an_empty_one_doubted(network, people):
    pixels, box, _ = next(subjects(people))
    rough = scale_boxes(box, 1.2) + 8
    found = network.pose(pixels, [rough, box + 1000])
    assert box_iou(found.box_xyxy[0], box) > box_iou(rough, box)
    assert found.score[0] > SURE_SCORE > found.score[1]


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 700, 3), (90, 60, 3)])
def test_nobody_is_found_in_a_blank_picture_of_any_shape(network, shape):
    assert network.find(np.full(shape, 99, np.uint8)).box_xyxy.shape == (0, 4)


def test_it_labels_frames(backbone_weights, people):
    found = next(Labeller(AnySideSearch())(open_frames(people.path).frames()))
    assert box_iou(found.box_xyxy, people.heads.box_xyxy[0]).max() > 0.6


def test_practice_crops_carry_their_labels():
    image = torch.zeros(1, 3, 448, 448, dtype=torch.uint8)
    image[..., 200:210, 250:260] = 255  # Marks the middle of the box.
    batch = {
        "image": image,
        "box_xyxy": torch.tensor([[[134.5, 84.5, 374.5, 324.5]]]),
        "rotation": torch.eye(3)[None, None],
        "valid": torch.tensor([[True]]),
        "ignore": torch.tensor([[False]]),
    }
    crops, labels = layers.practice_crops(torch.ones(1, 1), torch.tensor([[[230.0, 220, 150]]]), batch)
    for crop, square in zip(crops[:, 0], labels.square, strict=True):
        centre = [(crop.sum(axis) * torch.arange(len(crop))).sum() / crop.sum() for axis in (0, 1)]
        assert centre == pytest.approx(square[:2].tolist(), abs=0.2)
        assert crop.sum() / 255 == pytest.approx((10 * square[2].item() / 240) ** 2, rel=0.25)


def test_a_tuned_run_starts_from_the_shipped_heads_and_serves_every_command(
    backbone_weights, people, tmp_path
):
    run, two = tmp_path / "run", synthesise(tmp_path / "two", count=2, width=160, seed=77, workers=1)
    options = ["--preset", "any-side", "--epochs", 1, "--batch-size", 2, "--set", "size=160"]
    result = run_cli("train", two.path, run, *options)
    assert result.exit_code == 0, result.stderr
    tuned, shipped = load_model(run).network, load_file(weights.HEADS_FILE)
    for name in ("finder.1.weight", "poser.last.weight"):
        assert 0 < (tuned.heads.state_dict()[name] - shipped[name]).abs().max() < 0.01
    assert torch.equal(tuned.trunk.pos_embed, backbone_weights["pos_embed"])

    assert json.loads(run_cli("evaluate", run, two.path, "--keep-learnt", "--json").stdout)["count"] >= 2
    assert run_cli("predict", run, two.path, "--size", 200, "--table", tmp_path / "t.csv").exit_code == 0
    assert len((tmp_path / "t.csv").read_text().splitlines()) > 2
    assert "no ONNX form" in run_cli("onnx", run, tmp_path / "m.onnx").stderr
    assert len(AnySide(run).find(next(subjects(two))[0]).score)


def test_other_networks_and_trunks_are_refused(cube_run):
    with pytest.raises(InputError, match="not a run of `train --preset any-side`"):
        AnySide(cube_run)
    with pytest.raises(InputError, match="trunk is always"):
        get_recipe("any-side", trunk="resnet18")


def test_offline_it_says_where_to_put_the_backbone(tmp_path, monkeypatch, capsys):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setenv("HPE_CONVERT_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(InputError, match="put it in") as refusal:
        AnySide()
    assert str(tmp_path / "dinov2-small") in str(refusal.value)
    assert capsys.readouterr().err.count("Fetching DINOv2-small") == 1
    weights.backbone_file().parent.mkdir()
    weights.backbone_file().write_bytes(b"half a download")
    with pytest.raises(InputError, match="not a readable"):
        AnySide()


def test_the_shipped_heads_are_small():
    assert weights.HEADS_FILE.stat().st_size < 5e6
