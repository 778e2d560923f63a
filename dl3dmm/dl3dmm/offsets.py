"""Whether a set's landmarks lie where faces have them: annotators' habits pass, and a mistake does not.

Each landmark is left out of a fit of the built-in head, and compared with where the rest of the face puts it.
No calibration takes part, since that would learn the mistake.
"""

import zlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dl3dmm.arrays import Floats
from dl3dmm.calibration import Calibration
from dl3dmm.checks import MIN_INNER_POINTS, judge_landmarks
from dl3dmm.fit import fit_landmarks, is_half_face
from dl3dmm.formats.npz import builtin_head
from dl3dmm.model import CANTHI, INNER

# Annotators put a canthus further out and up than the built-in head does. Sound sets are within 2.5 mm of this.
_USUAL_MM = np.zeros((68, 2))
_USUAL_MM[list(CANTHI)] = (-2.0, -1.2), (2.0, -1.2)
# Schemes disagree by up to 5 mm on the lids, and by up to 12 mm on brows, nose and lips.
_LIMIT_MM = np.full(68, 15.0)
_LIMIT_MM[36:48] = 8.0
_LIMIT_MM[list(CANTHI)] = 5.5
_WILD_OFFSET_MM = 25.0
_FOLDS = 4
_FRAMES_FOR_FOLDS = 48
_FRAMES_FOR_SUBJECT = 8
_LEAST_FACING = np.cos(np.radians(45))  # Further round, an offset across the face is mostly one in depth.
_MOST_SAMPLES = 8
_PARTS = {"a brow": 27, "the nose": 36, "the right eye": 42, "the left eye": 48, "the mouth": 68}
_NAMES = dict(zip(CANTHI, ("the right inner canthus", "the left inner canthus"), strict=True))


class Mistake(NamedTuple):
    """A landmark that lies `offset_mm` from its place: across and down the upright face, as the camera sees it.

    `subject` is set where only that subject's frames have the mistake.
    """

    landmark: int
    offset_mm: tuple[float, float]
    limit_mm: float
    subject: str | None = None

    def __str__(self) -> str:
        part = next(name for name, end in _PARTS.items() if self.landmark < end)
        whose = "" if self.subject is None else f" of subject {self.subject}"
        return (
            f"landmark {self.landmark} ({_NAMES.get(self.landmark, f'on {part}')}){whose} lies "
            f"{np.hypot(*self.offset_mm):.1f} mm {direction_words(self.offset_mm)} its place in the face, "
            f"and habits explain {self.limit_mm:.1f} mm"
        )


class Offsets(NamedTuple):
    """`median_mm` (68, 2) is NaN for a landmark that no frame could judge. `mistakes` begin with the worst."""

    median_mm: Floats
    frames: int
    mistakes: list[Mistake]


def direction_words(offset_xy: Sequence[float]) -> str:
    """Such as `below and to the left of`, with left and right as in an upright picture."""
    x, y = offset_xy
    vertical = ["below" if y > 0 else "above"] if abs(y) > abs(x) / 2 else []
    sideways = [f"to the {'right' if x > 0 else 'left'} of"] if abs(x) >= abs(y) / 2 else []
    return " and ".join(vertical + sideways)


def sound_frames(landmarks: Floats, subjects: Sequence[str], count: int) -> list[int]:
    """About `count` rows that take the subjects in turn, without the faces that would be skipped or doubted.

    The choice does not depend on the order of the landmarks (F, 68, 2).
    """
    seen: Counter[str] = Counter()
    turns = {}
    # The points of a profile scheme are only roughly iBUG's.
    for row in sorted(
        np.flatnonzero(~is_half_face(landmarks)).tolist(),
        key=lambda row: zlib.crc32(landmarks[row].tobytes()),
    ):
        turns[row] = seen[subjects[row]]
        seen[subjects[row]] += 1
    order, sound = sorted(turns, key=turns.__getitem__), []
    for start in range(0, len(order), count)[:_MOST_SAMPLES]:
        sample = order[start : start + count]
        verdict = judge_landmarks(landmarks[sample])
        sound += [row for at, row in enumerate(sample) if at not in verdict.faults and not verdict.ignore[at]]
        if len(sound) >= 0.75 * count:
            break
    return sound


def judge_offsets(landmarks: Floats, subjects: Sequence[str]) -> Offsets:
    """Judge the `sound_frames` (F, 68, 2) of a set as a whole, and the canthi of each subject that has enough."""
    each_mm = _offsets_mm(landmarks)
    median_mm, counts = _median(each_mm)
    mistakes = _mistakes(median_mm, counts)
    if not mistakes:
        canthi_mm = np.where(np.isin(np.arange(68), CANTHI)[:, None], each_mm, np.nan)
        for name, frames in sorted(Counter(subjects).items()):
            if frames >= _FRAMES_FOR_SUBJECT:
                own = _mistakes(*_median(canthi_mm[np.asarray(subjects) == name]))
                mistakes += [mistake._replace(subject=name) for mistake in own]
    return Offsets(median_mm, int(counts.max()), mistakes)


def judge_calibration(calibration: Calibration) -> list[Mistake]:
    """The mistakes in the mean face that a calibration has learnt, whichever model it is for."""
    face = (calibration.model_landmarks_mm + calibration.offsets_mm)[None, :, :2]
    counts = np.full(68, max(calibration.frames, 1))
    # Offsets so wild that they leave no face to fit speak for themselves.
    own_mm = calibration.offsets_mm[:, :2]
    wild = np.linalg.norm(own_mm, axis=1, keepdims=True) > _WILD_OFFSET_MM
    return _mistakes(np.where(wild, own_mm, np.nan) if wild.any() else _offsets_mm(face)[0], counts)


def _offsets_mm(landmarks: Floats) -> Floats:
    """(F, 68, 2) from each point's usual place. Only the first frames give more than the canthi."""
    offsets = np.full(landmarks.shape, np.nan)
    rows = np.flatnonzero(np.isfinite(landmarks[:, INNER, 0]).sum(axis=1) >= MIN_INNER_POINTS)
    if not len(rows):
        return offsets
    offsets[np.ix_(rows, CANTHI)] = _left_out_mm(landmarks[rows], CANTHI)
    rows, others = rows[:_FRAMES_FOR_FOLDS], np.setdiff1d(np.arange(68)[INNER], CANTHI).tolist()
    for fold in range(_FOLDS):
        offsets[np.ix_(rows, others[fold::_FOLDS])] = _left_out_mm(landmarks[rows], others[fold::_FOLDS])
    offsets -= _USUAL_MM
    return offsets


def _left_out_mm(landmarks: Floats, points: Sequence[int]) -> Floats:
    rest = landmarks.copy()
    rest[:, points] = np.nan
    fit = fit_landmarks(builtin_head(), rest)
    offsets = np.full((len(landmarks), len(points), 2), np.nan)
    rows = fit.rotation[:, 2, 2] > _LEAST_FACING
    to_face = np.linalg.inv(fit.camera[rows, :, :2])
    offsets[rows] = (landmarks - fit.landmarks)[rows][:, points] @ to_face.mT
    return offsets


def _median(offsets_mm: Floats) -> tuple[Floats, Floats]:
    """Over the frames that have each landmark, and how many do."""
    counts = np.isfinite(offsets_mm[..., 0]).sum(axis=0)
    median = np.full((68, 2), np.nan)
    for point in np.flatnonzero(counts):
        median[point] = np.median(offsets_mm[np.isfinite(offsets_mm[:, point, 0]), point], axis=0)
    return median, counts


def _mistakes(median_mm: Floats, counts: Floats) -> list[Mistake]:
    limit_mm = _LIMIT_MM * (1 + 1 / counts.clip(1))  # The median of a few frames holds their slips too.
    excess = np.nan_to_num(np.linalg.norm(median_mm, axis=1) / limit_mm)
    return [
        Mistake(point, (float(median_mm[point, 0]), float(median_mm[point, 1])), float(limit_mm[point]))
        for point in np.argsort(-excess).tolist()
        if excess[point] > 1
    ]
