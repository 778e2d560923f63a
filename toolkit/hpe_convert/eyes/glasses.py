"""Whether an eye is behind glasses. Glass is opaque in the far infrared, and stays near the room's temperature."""

import numpy as np

from hpe_convert.pixels import values_at
from hpe_datasets.arrays import Array, Floats

# A bare eye is about as warm as the face. A lens is colder by this share of the face's contrast, or by this much.
_COLD_SHARE, _COLD_KELVIN = 0.3, 3.0
_LENS_MM = np.mgrid[-12.0:13:4, -10:11:4].reshape(2, -1).T
_FACE_MM = np.mgrid[-50.0:51:5, -50:91:7].reshape(2, -1).T  # From between the eyes, as is the next.
_SURROUNDINGS_MM = np.mgrid[-160.0:161:20, -140:141:20].reshape(2, -1).T


def behind_glasses(
    frame: Array, eyes_xy: Floats, rotation: Floats, px_per_mm: float, kelvin_per_value: float | None = None
) -> Array:
    """(2,) for the eyes with these centres (2, 2), in a frame (h, w) in which more is warmer.

    `rotation` (3, 3) is from head to camera. The answer for an eye that the head itself hides means nothing.
    """
    axes, middle = px_per_mm * rotation[:2, :2].T, (eyes_xy[0] + eyes_xy[1]) / 2
    face = values_at(frame, middle + _FACE_MM @ axes)
    if not len(face):
        return np.zeros(2, bool)
    around = values_at(frame, middle + px_per_mm * _SURROUNDINGS_MM)
    skin = float(face[len(face) * 3 // 4])
    room = float(min([face[len(face) // 100], *around[len(around) // 20 :][:1]]))
    lenses = (values_at(frame, eye + _LENS_MM @ axes) for eye in eyes_xy)
    drops = [skin - float(lens[len(lens) * 3 // 10]) if len(lens) else 0 for lens in lenses]
    return np.array(
        [
            drop > _COLD_SHARE * (skin - room) or drop * (kelvin_per_value or 0) > _COLD_KELVIN
            for drop in drops
        ]
    )


def lens_unevenness(frame: Array, eyes_xy: Floats, rotation: Floats, px_per_mm: float) -> Floats:
    """(2,) how much the darker half of each eye varies, against how much darker it is than the skin.

    A lens is even. The dark eye of a photograph, which `behind_glasses` takes for one, is not.
    """
    axes = px_per_mm * rotation[:2, :2].T
    face, unevenness = values_at(frame, eyes_xy.mean(axis=0) + _FACE_MM @ axes), np.zeros(2)
    for side, eye in enumerate(eyes_xy):
        if len(lens := values_at(frame, eye + _LENS_MM @ axes)) and len(face):
            darkest, dark, middle = np.quantile(lens, (0.1, 0.3, 0.5))
            unevenness[side] = (middle - darkest) / max(np.quantile(face, 0.75) - dark, 1e-9)
    return unevenness
