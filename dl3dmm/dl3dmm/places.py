"""Places that landmark schemes mark and iBUG does not. Each is a blend of iBUG points, so every model has them."""

import numpy as np

from dl3dmm.arrays import Floats

PLACES = {
    "right_eye": {37: 0.25, 38: 0.25, 40: 0.25, 41: 0.25},
    "left_eye": {43: 0.25, 44: 0.25, 46: 0.25, 47: 0.25},
    "right_upper_lid": {37: 0.5, 38: 0.5},
    "left_upper_lid": {43: 0.5, 44: 0.5},
    "right_lower_lid": {40: 0.5, 41: 0.5},
    "left_lower_lid": {46: 0.5, 47: 0.5},
    # The widest spot of the nose: on along its base, and a little up towards the eye.
    "right_nose_wing": {31: 1.7, 32: -0.8, 39: 0.1},
    "left_nose_wing": {35: 1.7, 34: -0.8, 42: 0.1},
    "mouth_centre": {62: 0.5, 66: 0.5},
}
POINT_COUNT = 68 + len(PLACES)


def with_places(landmarks: Floats, count: int = POINT_COUNT) -> Floats:
    """iBUG landmarks (..., 68, D) followed by the `PLACES`, or as they are if `count` is 68."""
    if count == 68:
        return landmarks
    blends = [
        np.sum([weight * landmarks[..., point, :] for point, weight in blend.items()], axis=0)
        for blend in PLACES.values()
    ]
    return np.concatenate([landmarks, np.stack(blends, axis=-2)], axis=-2)
