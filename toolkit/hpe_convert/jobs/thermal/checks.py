"""`dl3dmm.judge_landmarks`, with this command's advice."""

from numpy.typing import ArrayLike

import dl3dmm
from hpe_datasets.arrays import Floats


def judge(landmarks: Floats, sizes_wh: ArrayLike = (0, 0), fit: dl3dmm.Fit | None = None) -> dl3dmm.Verdict:
    verdict = dl3dmm.judge_landmarks(landmarks, sizes_wh, fit)
    return verdict.with_advice({"swapped_axes": "--swap-axes reads such files"})
