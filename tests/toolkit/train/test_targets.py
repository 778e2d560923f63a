"""The cube network's targets, losses and decoding."""

import numpy as np
import pytest
import torch

from hpe_convert.boxes import head_box
from hpe_convert.cube import pose2cube, relative_dimensions
from hpe_convert.train import cube_losses, decode, encode_targets
from hpe_convert.train.networks.cube.targets import gaussian_radius
from hpe_datasets.conventions import angles_to_matrix

SIDE = 80


def encode(angles, noses, edges, ignore=None):
    pose = angles_to_matrix(angles), np.array(noses, float), np.array(edges, float)
    cube, box = pose2cube(*pose), head_box(*pose)
    ignore = torch.tensor([ignore or [False] * len(cube)])
    return (
        cube,
        box,
        encode_targets(
            torch.tensor(cube[None]), torch.tensor(box[None]), ignore | True, ignore, (SIDE, SIDE)
        ),
    )


def perfect_maps(targets):
    maps = {name: heat.logit(1e-6) for name, heat in targets.heat.items()}
    for name, (cells, values, weights) in targets.regressed.items():
        spare = torch.zeros(*cells.shape[:2], SIDE * SIDE + 1)
        filled = spare.scatter(2, torch.where(weights > 0, cells, SIDE * SIDE), values)
        maps[name] = filled[..., :-1].reshape(1, -1, SIDE, SIDE)
    return maps


def assert_decodes(cube, box, maps):
    found = decode(maps, 4)[0]
    order = np.abs(found.box_xyxy - box[:, None]).sum(-1).argmin(1)
    assert len(found.cube) == len(cube)
    assert np.abs(found.cube[order] - cube).max() < 0.01
    assert np.abs(found.box_xyxy[order] - box).max() < 0.01


@pytest.mark.parametrize("absent", [None, "vertex_heat", "dimensions"])
def test_decoding_the_targets_returns_the_cubes_of_a_crowd(absent):
    rng, outside = np.random.default_rng(0), 0
    for _ in range(25):
        angles, edges = rng.uniform(-1, 1, (6, 3)) * (180, 80, 80), rng.uniform(20, 160, 6)
        centres = np.array([divmod(cell, SIDE) for cell in rng.choice(SIDE * SIDE, 6, replace=False)]) * 4.0
        noses = (
            centres
            + rng.random((6, 2)) * 3
            - head_box(angles_to_matrix(angles), (0, 0), edges).reshape(6, 2, 2).mean(1)
        )
        cube, box, targets = encode(angles, noses, edges)
        outside += ((cube < 0) | (cube > 320)).any()
        assert_decodes(cube, box, {name: x for name, x in perfect_maps(targets).items() if name != absent})
    assert outside > 15


def test_vertices_that_share_a_cell_keep_their_own_places():
    # Nearly frontal, so front and back vertices share cells; and the two heads' vertex 0 do too.
    cube, box, targets = encode([(0.5, 0.4, 0), (0, 0, 0)], [(101, 101), (82.2, 82.3)], [80, 40])
    assert ((cube[0, 0] + 0.5) // 4 == (cube[:, [0, 4]] + 0.5) // 4).all()
    assert_decodes(cube, box, perfect_maps(targets))


def test_without_displacements_a_vertex_outside_the_image_is_placed_by_the_others():
    cube, box, targets = encode([(30, 20, 10)], [(20, 160)], [90])
    assert 0 < (cube < 0).any(-1).sum() < 4
    assert_decodes(
        cube, box, {name: x for name, x in perfect_maps(targets).items() if name != "displacements"}
    )


def test_a_confident_peak_corrects_a_displacement():
    cube, box, targets = encode([(30, 20, 10)], [(160, 160)], [90])
    maps = perfect_maps(targets)
    maps["displacements"] += 1
    assert_decodes(cube, box, maps)


def test_worked_targets():
    # The box of a frontal head of edge 80 has a side of 100, and its centre 12 pixels above the nose.
    cube, _, targets = encode([(0, 0, 0)], [(101.5, 62.5)], [80])
    maps = perfect_maps(targets)
    assert targets.heat["centre_heat"][0, 0, 12, 25] == 1
    assert targets.heat["centre_heat"][0, 0, 12, 26] == pytest.approx(np.exp(-1 / (2 * (13 / 6) ** 2)))
    assert maps["centre_offset"][0, :, 12, 25].tolist() == [0.5, 0.75]
    assert maps["box_size"][0, :, 12, 25].tolist() == [25, 25]
    assert maps["displacements"][0, :2, 12, 25].tolist() == [-9.5, -6.25]
    np.testing.assert_allclose(maps["dimensions"][0, :, 12, 25], relative_dimensions(cube[0]), atol=1e-6)
    assert [gaussian_radius(torch.tensor([40.0, 40.0]), rule) for rule in ("centernet", "exact")] == [10, 3]


def test_an_ignored_head_is_neither_target_nor_background():
    *_, targets = encode([(0, 0, 0)] * 2, [(80, 80), (240, 240)], [60, 60], ignore=[False, True])
    maps = perfect_maps(targets)
    assert len(decode(maps, 4)[0].score) == 1
    before = cube_losses(maps, targets)["centre_heat"]
    maps["centre_heat"][0, 0, 58, 60] = 9
    assert cube_losses(maps, targets)["centre_heat"] == before
    maps["centre_heat"][0, 0, 58, 10] = 9
    assert cube_losses(maps, targets)["centre_heat"] > before + 5


@pytest.mark.parametrize("logit", [-200, 200])
@pytest.mark.parametrize("ignored", [False, True])
def test_losses_and_gradients_are_finite_in_bf16_however_sure_the_network_is(logit, ignored):
    *_, targets = encode([(30, 0, 0)], [(160, 160)], [90], ignore=[ignored])
    maps = {
        name: torch.full_like(x, logit, dtype=torch.bfloat16).requires_grad_()
        for name, x in perfect_maps(targets).items()
    }
    with torch.autocast("cpu", torch.bfloat16):
        loss = sum(cube_losses(maps, targets).values())
    loss.backward()
    assert loss.isfinite() and all(x.grad.isfinite().all() for x in maps.values())
