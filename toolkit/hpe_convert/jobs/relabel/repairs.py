"""Repairs for landmarks written the wrong way round. Each is made only where it helps, as often few heads need it."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from hpe_datasets.arrays import Floats
from hpe_datasets.landmarks import NOSE_TIP, POINT_MIRROR_ORDER
from hpe_datasets.records import Heads

REPAIRS: dict[str, Callable[[Floats], Floats]] = {
    "swap-xy": lambda points: points[..., ::-1],
    "swap-sides": lambda points: points[:, POINT_MIRROR_ORDER[: points.shape[1]]],
}
_SAME_POINT_PX = 0.01


def repaired(heads: Heads, repairs: Collection[str]) -> Heads:
    """The heads with each set of points in whichever of its allowed forms agrees best with the pose."""
    extra, nose_xy = dict(heads.extra), heads.nose_xy
    for name in extra.keys() & {"landmarks", "landmarks_manual"} if repairs else ():
        forms = [extra[name]]
        for repair in repairs:
            forms += [REPAIRS[repair](points) for points in forms]
        best = np.nan_to_num([_agreement(points, heads.rotation) for points in forms], nan=-np.inf).argmax(
            axis=0
        )
        extra[name] = np.stack(forms)[best, np.arange(len(best))]
        on_landmark = np.abs(heads.nose_xy - forms[0][:, NOSE_TIP]).max(axis=1) < _SAME_POINT_PX
        nose_xy = np.where((on_landmark & (best > 0))[:, None], extra[name][:, NOSE_TIP], nose_xy)
    return replace(heads, nose_xy=nose_xy, extra=extra)


def _agreement(points: Floats, rotation: Floats) -> Floats:
    """The correlation (H,) of points with the mean face at that rotation, wherever and however large they are."""
    import dl3dmm

    model = dl3dmm.builtin_head()
    given = np.isfinite(points).all(axis=2, keepdims=True)
    seen, expected = (
        np.where(given, xy - np.where(given, xy, 0).sum(1, keepdims=True) / given.sum(1, keepdims=True), 0)
        for xy in (
            points,
            dl3dmm.with_places(model.mean_landmarks, points.shape[1]) @ rotation[:, :2].swapaxes(1, 2),
        )
    )
    agreement: Floats = (seen * expected).sum((1, 2)) / np.sqrt(
        (seen**2).sum((1, 2)) * (expected**2).sum((1, 2))
    )
    if (poseless := np.isnan(rotation[:, 0, 0])).any():
        # With no pose to agree with, the right form is the one that is upright and faces the camera.
        fitted = dl3dmm.fit_landmarks(model, points[poseless], deform=False).rotation
        agreement[poseless] = fitted[:, 1, 1] + fitted[:, 2, 2]
    return agreement
