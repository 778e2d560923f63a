import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from dl3dmm import fit_similarity

RNG = np.random.default_rng(0)
SOURCE = RNG.normal(size=(12, 3))
TARGETS = 3 * SOURCE @ Rotation.random(4, rng=RNG).as_matrix().mT + RNG.normal(5, 0.8, (4, 12, 3))
WEIGHTS = RNG.uniform(0, 2, (4, 12))


@pytest.mark.parametrize("match_spread", [False, True])
def test_a_worked_quarter_turn(match_spread):
    source = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)], float)
    target = np.array([(5, 6, 7), (5, 8, 7), (3, 6, 7), (5, 6, 9)], float)
    fit = fit_similarity(source, target, match_spread=match_spread)
    np.testing.assert_allclose(fit.rotation, [[0, -1, 0], [1, 0, 0], [0, 0, 1]], atol=1e-12)
    np.testing.assert_allclose([fit.scale, *fit.shift], [2, 5, 6, 7])
    np.testing.assert_allclose(fit.apply(source), target)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_a_batch_matches_a_general_optimiser(weights):
    fitted = fit_similarity(SOURCE, TARGETS, weights).apply(SOURCE)

    def moved(x):
        return np.exp(x[0]) * Rotation.from_rotvec(x[1:4]).apply(SOURCE) + x[4:]

    def residuals(x, row):
        root = 1 if weights is None else np.sqrt(weights[row, :, None])
        return (root * (moved(x) - TARGETS[row])).ravel()

    for row, points in enumerate(fitted):
        best = least_squares(residuals, np.full(7, 0.1), args=(row,), ftol=1e-14, xtol=1e-14)
        np.testing.assert_allclose(points, moved(best.x), atol=1e-4)


def test_matched_spreads_give_the_same_fit_both_ways():
    there = fit_similarity(SOURCE, TARGETS, WEIGHTS, match_spread=True)
    back = fit_similarity(TARGETS, SOURCE, WEIGHTS, match_spread=True)
    np.testing.assert_allclose(there.scale * back.scale, 1)
    np.testing.assert_allclose(back.apply(there.apply(SOURCE)), [SOURCE] * 4)


def test_a_mirror_image_gets_a_rotation_and_no_weight_gets_nan():
    fit = fit_similarity(SOURCE, SOURCE * (-1, 1, 1), np.array([[1.0] * 12, [0.0] * 12]))
    assert np.linalg.det(fit.rotation[0]) == pytest.approx(1)
    assert np.isnan(fit.apply(SOURCE)[1]).all()
