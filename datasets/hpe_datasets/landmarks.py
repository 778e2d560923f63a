"""The iBUG scheme of 68 face landmarks. Left and right are the subject's."""

import numpy as np

LANDMARK_COUNT = 68
JAW = slice(0, 17)
INNER = slice(17, 68)
NOSE_TIP = 30
CANTHI = (39, 42)

# Where each landmark goes in a mirrored face: runs of the scheme that reverse.
_MIRRORED_RUNS = (
    range(17),
    range(17, 27),
    range(31, 36),
    (36, 37, 38, 39, 42, 43, 44, 45),
    (40, 41, 46, 47),
    range(48, 55),
    range(55, 60),
    range(60, 65),
    range(65, 68),
)
MIRROR_ORDER = np.arange(LANDMARK_COUNT)
for _run in _MIRRORED_RUNS:
    MIRROR_ORDER[list(_run)] = _run[::-1]

# Places that other schemes mark and iBUG does not. They follow the 68 on their way to a fit, as in `dl3dmm.PLACES`.
PLACES = (
    *("right_eye", "left_eye", "right_upper_lid", "left_upper_lid", "right_lower_lid", "left_lower_lid"),
    *("right_nose_wing", "left_nose_wing", "mouth_centre"),
)
POINT_COUNT = LANDMARK_COUNT + len(PLACES)
POINT_MIRROR_ORDER = np.r_[MIRROR_ORDER, LANDMARK_COUNT + np.array([1, 0, 3, 2, 5, 4, 7, 6, 8])]
