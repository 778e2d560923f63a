"""The landmark network's windows, losses, search and scores, against pictures whose pixels say where they are."""

import numpy as np
import pytest
import torch
from support import run_cli
from support.thermal import face, name_map, write
from support.train import tiny_options

import hpe_convert
from hpe_convert import InputError, transforms
from hpe_convert.scoring.landmarks import landmark_errors, usable_landmarks
from hpe_convert.store import ThermalColumns
from hpe_convert.train import Augmentation
from hpe_convert.train.data.face_windows import FaceWindows
from hpe_convert.train.networks.landmarks.search import Search
from hpe_convert.train.networks.landmarks.votes import landmark_losses
from hpe_datasets.io.images import encode_image
from hpe_datasets.landmarks import MIRROR_ORDER

# Red is a pixel's x and green its y. Blue tells the picture from the padding around it.
RAMP = np.dstack([*np.meshgrid(np.arange(256), np.arange(192)), np.full((192, 256), 255)]).astype(np.uint8)
CENTRES, SIDES = np.array([[70.0, 96], [205, 40], [210, 140]]), np.array([120.0, 22, 50])
SHAPE = (face((20, 5, 0)) - (320, 240)) / 200
POINTS = CENTRES[:, None] + SIDES[:, None, None] * SHAPE
GEOMETRY_ONLY = Augmentation(colour=0, blur=0, occlusion=0)


def ideal_maps(centres, sides, points, size_wh):
    """What a faultless network gives for one view. It sees faces of 18 to 75 pixels."""
    width, height = np.array(size_wh) // 8
    cells = np.dstack(np.meshgrid(np.arange(width), np.arange(height))) * 8 + 3.5
    gaps = np.linalg.norm(cells[:, :, None] - centres, axis=3)
    own = (gaps / sides).argmin(axis=2)
    gap, side = np.take_along_axis(gaps, own[..., None], 2), sides[own, None]
    maps = {
        "heat": np.where((gap < np.maximum(side / 4, 6)) & (side > 18) & (side < 75), 20 - gap / 8, -20),
        "face": np.dstack([centres[own] - cells, np.log(side)]),
        "votes": (points[own] - cells[:, :, None]).reshape(height, width, -1),
    }
    return {name: torch.from_numpy(x).float().permute(2, 0, 1)[None] for name, x in maps.items()}


def oracle(views):
    """Reads from each view's pixels how it was cut from `RAMP`."""
    each = []
    for view in views:
        ys, xs = np.nonzero(view[..., 2] == 255)
        back = np.linalg.lstsq(np.column_stack([xs, ys, np.ones(len(xs))]), view[ys, xs, :2])[0].T
        affine = transforms.invert(back)
        centres, sides = transforms.transform_points(CENTRES, affine), SIDES * transforms.scale_of(affine)
        each.append(
            ideal_maps(centres, sides, transforms.transform_landmarks(POINTS, affine), view.shape[1::-1])
        )
    return {name: torch.cat([maps[name] for maps in each]) for name in each[0]}


@pytest.fixture(scope="module")
def ramp_store(tmp_path_factory):
    """Sixteen copies of `RAMP` with a face that has no mouth. In the last eight, it hides its right canthus."""
    folder, labels = tmp_path_factory.mktemp("ramp"), {}
    for number in range(16):
        points = (face((20 if number < 8 else 70, 0, 0)) - (320, 240)) / 3 + (128, 96)
        points[48:] = np.nan
        labels[f"{number:02d}.png"] = points
    write(
        name_map(folder / "source", labels),
        dict.fromkeys(labels, encode_image(RAMP[..., ::-1], lossless=True)),
    )
    return hpe_convert.thermal(folder / "source", folder / "store", workers=1)


def test_the_search_finds_each_face_once_whatever_its_size():
    faces = Search(oracle, 96).find(RAMP, 256, 0.3)
    order = np.argsort(faces.box_xyxy[:, 0])
    np.testing.assert_allclose(faces.landmarks[order], POINTS[[0, 2, 1]], atol=0.3)
    np.testing.assert_allclose(np.ptp(faces.box_xyxy[order, ::2], axis=1), SIDES[[0, 2, 1]], rtol=0.02)


def test_following_settles_on_a_face_that_moved_and_drops_a_box_without_one():
    boxes = np.array([[190.0, 112, 245, 167], [140, 5, 170, 35]])
    np.testing.assert_allclose(Search(oracle, 96).follow(RAMP, boxes, 0.3).landmarks, POINTS[2:], atol=0.3)
    assert Search(oracle, 96).follow(RAMP, boxes[1:], 0.3).landmarks.shape == (0, 68, 2)


def two_faces():
    centres, sides = np.array([[25.0, 30], [68, 60]]), np.array([30.0, 44])
    points = centres[:, None] + sides[:, None, None] * SHAPE
    labels = {"centre_xy": centres, "side_px": sides, "landmarks": points}
    batch = {name: torch.tensor(x[None], dtype=torch.float32) for name, x in labels.items()}
    batch |= {"valid": torch.tensor([[True, True]]), "ignore": torch.tensor([[False, False]])}
    return ideal_maps(centres, sides, points, (96, 96)), batch


def test_ideal_maps_have_no_loss_and_a_missing_point_is_no_target():
    maps, batch = two_faces()
    assert max(landmark_losses(maps, batch).values()) < 1e-3
    maps["votes"][:, 2 * 39] += 5
    assert landmark_losses(maps, batch)["votes"] > 0.1
    batch["landmarks"][:, :, 39] = torch.nan
    assert landmark_losses(maps, batch)["votes"] < 1e-3


@pytest.mark.parametrize("said", [-20, 20])
def test_an_ignored_face_is_neither_target_nor_background(said):
    maps, batch = two_faces()
    batch["ignore"][0, 1] = True
    maps["heat"][..., 6:9, 7:10] = said
    assert landmark_losses(maps, batch)["heat"] < 1e-3
    batch["valid"][0, 1] = False
    assert (landmark_losses(maps, batch)["heat"] > 1) == (said > 0)


def test_labels_stay_on_their_pixels_in_every_window(ramp_store):
    batch, checked = FaceWindows(ramp_store, 64, GEOMETRY_ONLY)[list(range(16))], set()
    for image, labels, affine, row in zip(
        *(batch[name].numpy() for name in ("image", "landmarks", "affine", "row")), strict=True
    ):
        mirrored = bool(transforms.is_mirror(affine))
        stored = usable_landmarks(ramp_store, np.array(row))[MIRROR_ORDER if mirrored else slice(None)]
        assert (np.isnan(labels[0]) == np.isnan(stored)).all()
        inside = ((labels[0] > 0) & (labels[0] < 63)).all(axis=1)
        x, y = labels[0, inside].round().astype(int).T
        np.testing.assert_allclose(
            image[:2, y, x].T, stored[inside], atol=1 + 1 / transforms.scale_of(affine)
        )
        checked |= {mirrored} if inside.any() else set()
    assert checked == {False, True}


def test_a_window_depends_only_on_seed_epoch_and_index(ramp_store):
    windows = FaceWindows(ramp_store, 32, Augmentation())
    image = windows[5]["image"]
    assert torch.equal(windows[[9, 5]]["image"][1], image)
    windows.set_epoch(1)
    assert not torch.equal(windows[5]["image"], image)


def test_hidden_and_covered_canthi_are_neither_learnt_nor_scored(ramp_store, monkeypatch):
    covered = np.zeros((16, 2), bool)
    covered[:3] = True
    monkeypatch.setattr(ThermalColumns, "canthus_covered", covered)
    shown = ramp_store.thermal.canthus_visible & ~covered
    assert shown.sum(axis=1).tolist() == [0] * 3 + [2] * 5 + [1] * 8
    batch = FaceWindows(ramp_store, 32, Augmentation(flip=0))[list(range(16))]
    assert (batch["landmarks"][:, 0, [39, 42], 0].isfinite().numpy() == shown).all()

    # The faces were drawn at half a pixel a millimetre.
    found = ramp_store.heads.landmarks + np.array([0.6, 0.8])
    found[:, [39, 42]] += np.where(shown[..., None], (0.6, 0.8), 50)
    errors = landmark_errors(ramp_store, np.arange(16), found)
    assert (errors.canthi, errors.inner_points) == (18, 16 * 29 + 18)
    assert errors.canthus_mm == pytest.approx(4, rel=0.02)
    assert errors.inner_mm == pytest.approx((16 * 29 * 2 + 18 * 4) / (16 * 29 + 18), rel=0.02)


def test_a_store_without_landmarks_is_refused(ramp_store, monkeypatch):
    monkeypatch.setattr(type(ramp_store.heads), "landmarks", None)
    with pytest.raises(InputError, match="have no landmarks"):
        FaceWindows(ramp_store, 32, Augmentation())


@pytest.mark.parametrize(
    ("changes", "message"), [({"window": 44}, "window must be a multiple of 8"), ({"stages": 1}, "stages")]
)
def test_wrong_settings_are_refused(ramp_store, tmp_path, changes, message):
    result = run_cli("train", ramp_store.path, tmp_path / "run", *tiny_options("landmarks-cpu", **changes))
    assert result.exit_code == 2 and message in result.stderr
