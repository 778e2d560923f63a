"""Datasets, augmentation and loaders."""

import pickle
from dataclasses import replace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import torch
from support.train import scene, shard_of, write_store
from torch.utils.data import DataLoader

import dl3dmm
import hpe_convert
from hpe_convert import InputError
from hpe_convert.boxes import image_box
from hpe_convert.cube import cube2pose
from hpe_convert.metrics import geodesic_deg
from hpe_convert.store import SCHEMA, moves
from hpe_convert.store.schema import OptionalColumn
from hpe_convert.synth.faces import Face
from hpe_convert.synth.thermal import write_thermal_set
from hpe_convert.train import Augmentation, HeadCrops, WholeImages, make_loader
from hpe_convert.train.data import views
from hpe_convert.train.data.loaders import Batches
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.io.images import encode_image

GEOMETRY = Augmentation(turn_deg=180, scale=0.4, shift=0.15, colour=0, blur=0, occlusion=0)


def render(rotation, nose_xy, edge_px, size):
    """The mean head, coloured by place on the head and alike on both sides, so that a mirror gives the same head."""
    model = dl3dmm.builtin_head()
    vertices = model.mean @ np.transpose(rotation) * (edge_px / 200) + np.append(nose_xy, 0)
    colours = np.abs(model.mean + np.array([0, 150, 0])) * (2.5, 0.8, 1.1)
    pixels, _ = dl3dmm.rasterise(vertices, model.triangles, colours, (size, size))
    return cv2.convertScaleAbs(pixels), model.landmarks_of(vertices)


@pytest.mark.parametrize("kind", [HeadCrops, WholeImages])
@pytest.mark.parametrize("lossless", [False, True])
def test_an_augmented_head_looks_like_a_head_rendered_from_its_label(tmp_path, kind, lossless):
    shards = []
    for number, angles in enumerate([(35, 20, -10), (-80, -15, 20), (150, 10, 5)]):
        rotation = angles_to_matrix(angles)
        pixels, landmarks = render(rotation, 250 - 110 * rotation[:2, 2], 220, 500)
        face = Face(pixels, np.array(angles), 220, landmarks)
        shards.append(shard_of(str(number), encode_image(pixels, lossless=lossless), (500, 500), [face]))
    dataset, mirrored = kind(write_store(tmp_path, shards), 96, GEOMETRY), 0
    for epoch in range(4):
        dataset.set_epoch(epoch)
        for sample in dataset:
            label = {name: values.numpy().squeeze() for name, values in sample.items()}
            pose = cube2pose(label["cube"])
            pixels, landmarks = render(*pose, 96)
            shifted, _ = render(pose.rotation, pose.nose_xy + 1, pose.edge_px, 96)
            error, off = (
                np.abs(label["image"][::-1].transpose(1, 2, 0) - x.astype(int)).mean()
                for x in (pixels, shifted)
            )
            assert error < min(2, 0.8 * off)
            assert geodesic_deg(pose.rotation, label["rotation"]) < 0.01
            assert geodesic_deg(pose.rotation, angles_to_matrix(label["euler_deg"])) < 0.01
            assert np.abs(landmarks[:, :2] - label["landmarks"]).max() < 0.5
            mirrored += np.linalg.det(label["affine"][:, :2]) < 0
    assert 0 < mirrored < 12


@pytest.mark.parametrize("kind", [HeadCrops, WholeImages])
def test_a_new_point_column_moves_with_crops_and_flips(tmp_path, monkeypatch, unsplit_faces, kind):
    ears = OptionalColumn((2, 2), np.float32, moves.points, (1, 0))
    ears.name = "heads/ears"
    monkeypatch.setitem(SCHEMA, ears.name, ears)
    shard = scene(2)
    shard.columns[ears.name] = shard.heads.landmarks[:, [0, 16]]  # The jaw's ends, which a mirror swaps.
    dataset = kind([write_store(tmp_path, [shard]), unsplit_faces], 32, GEOMETRY)
    mirrored = set()
    for epoch in range(8):
        dataset.set_epoch(epoch)
        batch = dataset[[0, -1]]
        torch.testing.assert_close(batch["ears"][0], batch["landmarks"][0][..., [0, 16], :])
        assert batch["ears"][1].isnan().all()
        mirrored.add(bool(batch["affine"][0, :, :2].det() < 0))
    assert mirrored == {False, True}


def test_a_decode_that_fails_for_lack_of_memory_does_not_blame_the_image(monkeypatch, unsplit_faces):
    monkeypatch.setattr(cv2, "imdecode", lambda *_: None)
    with pytest.raises(InputError, match=r"image \S+: the pixels cannot be decoded"):
        HeadCrops(unsplit_faces, 8)[0]
    monkeypatch.setattr("hpe_convert.pixels.require_memory", Mock(side_effect=MemoryError))
    with pytest.raises(MemoryError):
        HeadCrops(unsplit_faces, 8)[0]


def test_a_flip_negates_yaw_and_roll_and_colour_leaves_labels_alone(unsplit_faces):
    plain = HeadCrops(unsplit_faces, 48)[3]
    still = Augmentation(1, 0, 0, 0, 0, 0, 0)
    flipped = HeadCrops(unsplit_faces, 48, still)[3]
    assert flipped["image"].dtype == torch.uint8
    assert (flipped["image"].flip(2).int() - plain["image"]).abs().max() <= 1
    assert torch.equal(flipped["euler_deg"], plain["euler_deg"] * torch.tensor([-1, 1, -1]))
    for change in ("colour", "blur", "occlusion"):
        changed = HeadCrops(unsplit_faces, 48, replace(still, **{change: 1}))[3]
        assert torch.equal(changed["cube"], flipped["cube"]) and not torch.equal(
            changed["image"], flipped["image"]
        )


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("size", [16, 40, 100, 300, 700])
def test_a_view_at_any_scale_keeps_a_spot_in_its_place(lossless, size):
    y, x = np.indices((640, 640))
    spot = (255 * np.exp(-((x - 301) ** 2 + (y - 350) ** 2) / 5000)).round().astype(np.uint8)
    sizes_wh = np.array([(640, 640)])
    affine = views.view_affine(image_box(sizes_wh), size)
    (view,) = views.read_views([encode_image(spot, lossless=lossless)], affine, size)
    centre = (np.indices((size, size)) * view[..., 0]).sum((1, 2)) / view[..., 0].sum()
    np.testing.assert_allclose((centre + 0.5) * 640 / size - 0.5, (350, 301), atol=max(0.3, 12 / size))


def test_whole_images_carry_all_their_heads_and_crops_leave_out_the_ignored(scenes):
    batch = WholeImages(scenes, 120)[[0, 1, 2]]
    assert batch["valid"].tolist() == [[True, False, False], [True, True, False], [True, True, True]]
    assert batch["ignore"].nonzero().tolist() == [[2, 2]]
    # Half the size, below a margin of 35 rows.
    np.testing.assert_allclose(
        batch["cube"][2], (scenes.heads["cube"][3:6] + 0.5) / 2 - 0.5 + (0, 35), atol=1e-4
    )
    assert sorted(int(sample["row"]) for sample in HeadCrops(scenes, 8)) == list(
        np.flatnonzero(~scenes.heads["ignore"])
    )


def test_a_head_that_is_painted_over_is_ignored(scenes):
    dataset, covered = WholeImages(scenes, 120, Augmentation(0, 0, 0, 0, 0, 0, occlusion=1)), 0
    for epoch in range(20):
        dataset.set_epoch(epoch)
        batch = dataset[list(range(9))]
        for sample, head in batch["ignore"][:, :2].nonzero().tolist():
            x, y = batch["box_xyxy"][sample, head].view(2, 2).mean(0).int().tolist()
            assert batch["image"][sample, 0, y - 7 : y + 7, x - 7 : x + 7].unique().numel() == 1
            covered += 1
    assert covered


def test_a_mix_keeps_its_shares_and_reaches_every_sample(unsplit_faces, scenes):
    mix, seen = HeadCrops([unsplit_faces, scenes], 8, weights=[1, 3]), set()
    for epoch in range(3):
        mix.set_epoch(epoch)
        batch = mix[list(range(len(mix)))]
        assert batch["store"].bincount().tolist() == [12, 34]
        seen |= set(zip(batch["store"].tolist(), batch["row"].tolist(), strict=True))
    assert len(seen) == 31 + 15


def test_stores_that_cannot_be_used_are_refused(tmp_path, unsplit_faces, photos):
    with pytest.raises(InputError, match="different frames"):
        HeadCrops([unsplit_faces, write_store(tmp_path / "a", [scene(0)], rotation_frame="camera")])
    with pytest.raises(InputError, match="labels only"):
        HeadCrops(hpe_convert.relabel(photos, tmp_path / "b", images=False, workers=1))


def test_thermal_samples_keep_their_counts_and_swap_sides_in_a_mirror(tmp_path, unsplit_faces):
    store = hpe_convert.thermal(
        write_thermal_set(tmp_path / "source", 16, max_yaw_deg=75), tmp_path / "store", workers=1
    )
    rows = list(range(len(store)))
    plain, flipped = (HeadCrops(store, 128, Augmentation(flip, 0, 0, 0, 1, 0, 0))[rows] for flip in (0, 1))
    assert not plain["canthus_visible"].all()
    assert torch.equal(flipped["canthus_visible"], plain["canthus_visible"].flip(1))
    torch.testing.assert_close(flipped["canthus"][..., 0], 127 - plain["canthus"][..., 0].flip(1))
    for batch in (plain, flipped, HeadCrops(store, 128, GEOMETRY, margin=0.2)[rows]):
        for sample, side in batch["canthus_visible"].nonzero().tolist():
            x, y = batch["canthus"][sample, side].round().int().tolist()
            masks = batch["region_masks"][sample, side]
            assert masks[1:, y, x].all() and masks[0].sum() < masks[3].sum() < 500
            assert 30_600 < batch["raw"][sample, 0][masks[3]].max() < 31_100  # 33 to 38 C, in centikelvin.
    wide = HeadCrops(store, 64, margin=2)[0]["raw"]
    assert wide.isnan().any() and wide[wide.isfinite()].min() > 28_000
    mixed = WholeImages([store, unsplit_faces], 64)[[0, len(store)]]
    assert (
        mixed["region_masks"].flatten(1).any(1).tolist() == [True, False]
        and mixed["canthus"][1].isnan().all()
    )


@pytest.mark.parametrize("options", [{}, {"multiprocessing_context": "spawn"}], ids=["default", "spawn"])
def test_workers_give_what_one_process_gives_in_every_epoch(scenes, options):
    alone = make_loader(HeadCrops(scenes, 16, Augmentation()), 4, train=True)
    shared = make_loader(HeadCrops(scenes, 16, Augmentation()), 4, train=True, workers=2, **options)
    epochs = [
        [torch.cat([batch["image"] for batch in loader]) for _ in range(2)] for loader in (alone, shared)
    ]
    assert torch.equal(epochs[0][0], epochs[1][0]) and torch.equal(epochs[0][1], epochs[1][1])
    assert not torch.equal(*epochs[0])
    assert next(iter(shared))["image"].is_shared()


def test_a_copy_of_a_dataset_has_an_epoch_of_its_own(unsplit_faces):
    dataset = HeadCrops(unsplit_faces, 16, Augmentation())
    dataset.set_epoch(3)
    copied, third = pickle.loads(pickle.dumps(dataset)), dataset[5]["image"]
    dataset.set_epoch(4)
    assert torch.equal(copied[5]["image"], third)


def test_a_sample_depends_on_seed_epoch_and_index_alone(unsplit_faces):
    dataset = HeadCrops(unsplit_faces, 16, Augmentation())
    first = dataset[5]["image"]
    assert torch.equal(dataset[[9, 5]]["image"][1], first)
    assert torch.equal(next(iter(DataLoader(dataset, 8)))["image"][5], first)
    assert not torch.equal(HeadCrops(unsplit_faces, 16, Augmentation(), seed=1)[5]["image"], first)
    dataset.set_epoch(1)
    assert not torch.equal(dataset[5]["image"], first)


@pytest.mark.parametrize("world", [1, 2, 3, 6])
def test_ranks_take_equal_steps_and_evaluate_each_sample_once(unsplit_faces, world):
    dataset = HeadCrops(unsplit_faces, 8)
    steps = [list(Batches(dataset, 6, True, rank, world)) for rank in range(world)]
    assert np.shape(steps) == (world, 5, 6 // world) and len(np.unique(steps)) == 30
    seen = [i for rank in range(world) for batch in Batches(dataset, 6, False, rank, world) for i in batch]
    assert sorted(seen) == list(range(31))
