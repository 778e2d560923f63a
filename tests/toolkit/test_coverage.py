"""Where noses point."""

import numpy as np
import pytest
from support.validate import standard

from hpe_convert.coverage import describe_scarce, nose_direction_deg, pose_counts


@pytest.mark.parametrize(
    ("euler_deg", "direction_deg"),
    [
        ((0, 0, 70), (0, 0)),
        ((40, 0, 0), (40, 0)),
        ((0, 25, 0), (0, 25)),
        ((-90, 50, 0), (-90, 0)),  # In profile, pitch turns the head about its nose.
        ((179.999, 25, 0), (180, -25)),  # From behind, it looks down.
        ((45, 45, 0), (54.74, 30)),
    ],
)
def test_worked_directions(euler_deg, direction_deg):
    np.testing.assert_allclose(nose_direction_deg(standard([euler_deg])), [direction_deg], atol=0.01)


def test_scarce_poses_are_named():
    heads = [(0, 0)] * 60 + [(45, 0), (-45, 0), (90, 0)] * 12 + [(-90, 0)] * 3 + [(0, -40), (np.nan, np.nan)]
    assert pose_counts(np.array(heads))["facing the camera"] == 61
    assert describe_scarce(np.array(heads)) == (
        "No head is facing away or looking up. Few heads are in profile to the right (3) or looking down (1)."
    )
    everywhere = np.random.default_rng(0).uniform(-1, 1, (2000, 2)) * (180, 60)
    assert describe_scarce(everywhere).startswith("No pose is scarce")
