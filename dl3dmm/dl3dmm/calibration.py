"""Learn where a dataset's annotators put the landmarks, and warp a model to agree with them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from dl3dmm import solver
from dl3dmm.align import similarity_motions
from dl3dmm.arrays import Floats, Ints
from dl3dmm.errors import ModelError
from dl3dmm.fit import fitted_landmarks, landmark_basis, usable_points
from dl3dmm.formats.files import reading
from dl3dmm.model import NOSE, FaceModel
from dl3dmm.solver import Basis

FORMAT_VERSION = 1
# With fewer, the offsets would describe those people's faces, not the annotators' habits.
MIN_FRAMES = 30
MIN_SUBJECTS = 5

_MOST_FRAMES = 400  # The estimate has settled by then.
_MIN_POINTS = 12
_ROUNDS = 3
_CHUNK = 32  # Frames whose equations stay in the cache.
_OFFSET_MM = 3.0  # How far annotators and models usually disagree.
_RELIEF_CHANGE = 0.04  # The prior on stretching the whole face in depth.
_SUBJECT_WEIGHT = 3.0  # All frames of one person count as this many independent faces.
_REACH_MM = 20.0
_LARGEST_OFFSET_MM = 50.0
_LARGEST_FILE = 1 << 20


@dataclass(frozen=True, eq=False)
class Calibration:
    """How a dataset's average landmarks differ from a model's.

    `offsets_mm` (68, 3) is NaN for points that were not estimated. `model_landmarks_mm` (68, 3) is where they
    start from, which ties the calibration to its model. `frames` and `subjects` count what it was made from.
    """

    offsets_mm: Floats
    model_name: str
    model_landmarks_mm: Floats
    frames: int
    subjects: int

    def apply(self, model: FaceModel) -> FaceModel:
        """The model with its mean mesh warped so that every estimated landmark moves by exactly its offset.

        The nose tip is then put back at the origin.
        """
        if not np.allclose(model.mean_landmarks, self.model_landmarks_mm, rtol=0, atol=0.01, equal_nan=True):
            raise ModelError(
                f"the calibration was made for another model ({self.model_name}) and does not fit "
                f"{model.name}; use it with the uncalibrated model that it was made for"
            )
        known = np.isfinite(self.offsets_mm).all(axis=1) & model.landmarks.valid
        # The model's own components go as far as they plausibly can, which keeps lips and lids apart.
        modes = model.landmark_components[:, known].reshape(model.n_components, 3 * known.sum())
        gram = modes.T @ modes + _OFFSET_MM**2 * np.eye(modes.shape[1])
        mean = model.shape(modes @ np.linalg.solve(gram, self.offsets_mm[known].ravel())).astype(np.float64)
        # An exponential kernel spreads the rest; smoother ones overshoot between close landmarks.
        now = model.landmarks_of(mean)[known]
        kernel = np.exp(-np.linalg.norm(mean[:, None] - now, axis=2) / _REACH_MM)
        rest = (model.mean_landmarks + self.offsets_mm)[known] - now
        mean += kernel @ np.linalg.lstsq(model.landmarks_of(kernel)[known], rest, rcond=1e-8)[0]
        mean -= model.landmarks_of(mean)[NOSE]
        return replace(model, name=f"{model.name}, calibrated", mean=mean.astype(np.float32))

    def save(self, file: Path | IO[bytes]) -> None:
        """Write JSON that `load_calibration` reads back unchanged."""
        content = {
            "format_version": FORMAT_VERSION,
            "model": self.model_name,
            "frames": self.frames,
            "subjects": self.subjects,
            "offsets_mm": _with_nulls(self.offsets_mm),
            "model_landmarks_mm": _with_nulls(self.model_landmarks_mm),
        }
        write = file.write_bytes if isinstance(file, Path) else file.write
        write(json.dumps(content).encode() + b"\n")


def load_calibration(path: str | PathLike[str]) -> Calibration:
    """Read a file written by `Calibration.save`."""
    with reading(Path(path)), open(path, "rb") as file:
        try:
            content = json.loads(file.read(_LARGEST_FILE))
            if (version := content["format_version"]) == FORMAT_VERSION:
                offsets, start = (
                    np.array(content[k], float).reshape(68, 3) for k in ("offsets_mm", "model_landmarks_mm")
                )
                counts = int(content["frames"]), int(content["subjects"])
                found = Calibration(offsets, str(content["model"]), start, *counts)
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise ModelError("not a landmark calibration (JSON with 68 `offsets_mm`)") from error
        if version != FORMAT_VERSION:
            raise ModelError(
                f"calibration format {version} is not known; this version reads {FORMAT_VERSION}"
            )
        if not np.isfinite(found.offsets_mm).all(axis=1).any():
            raise ModelError("the calibration has no offsets")
        if (np.abs(found.offsets_mm) > _LARGEST_OFFSET_MM).any():
            raise ModelError(
                f"an offset is over {_LARGEST_OFFSET_MM:g} mm, which no annotator's habit explains"
            )
    return found


def estimate_calibration(
    model: FaceModel, landmarks_px: ArrayLike, subjects: Sequence[object] | ArrayLike
) -> Calibration | None:
    """Estimate the offsets from landmarks (F, 68, 2) and each frame's subject (F,).

    Returns None when there are fewer than `MIN_FRAMES` usable frames or `MIN_SUBJECTS` subjects.
    The order of the frames does not matter.
    """
    landmarks, names = np.asarray(landmarks_px, np.float64), np.asarray(subjects, str)
    if names.ndim != 1 or landmarks.shape != (len(names), 68, 2):
        raise ValueError(
            f"expected landmarks (F, 68, 2) and subjects (F,), got {landmarks.shape} and {names.shape}"
        )
    basis, used = landmark_basis(model), fitted_landmarks(model)
    image, given, ok = usable_points(basis.mean, landmarks[:, used], np.ones(1), affine=False)
    ok &= given.sum(axis=1) >= _MIN_POINTS
    image, given, subject = image[ok], given[ok], np.unique(names[ok], return_inverse=True)[1]
    chosen = _spread_sample(image, subject)
    image, given, subject = image[chosen], given[chosen], np.unique(subject[chosen], return_inverse=True)[1]
    frames_of = np.bincount(subject)
    if len(image) < MIN_FRAMES or len(frames_of) < MIN_SUBJECTS:
        return None

    shares = np.minimum(1, _SUBJECT_WEIGHT / frames_of[subject])
    modes = basis.modes.reshape(basis.mean.size, basis.rank)
    prior = np.linalg.inv(modes @ modes.T + _OFFSET_MM**2 * np.eye(len(modes)))
    # Images cannot tell a moved, turned or resized model from another camera, so those must not drift.
    seen = np.asarray(given.any(axis=0))
    drift = 10 * similarity_motions(basis.mean, seen)
    # Near-frontal images can hardly tell a flatter face from larger turns, and would flatten it.
    relief = ((basis.mean - basis.mean[seen].mean(axis=0)) * (0, 0, 1) * seen[:, None]).ravel()
    prior += drift.T @ drift + np.outer(relief, relief) / (_RELIEF_CHANGE * relief @ relief) ** 2
    moved = np.zeros(len(modes))
    for _ in range(_ROUNDS):
        now = replace(basis, mean=basis.mean + moved.reshape(-1, 3))
        parts = (slice(start, start + _CHUNK) for start in range(0, len(image), _CHUNK))
        evidence = [_evidence(now, image[part], given[part], shares[part]) for part in parts]
        information, pull = map(sum, zip(*evidence, strict=True))
        moved += np.linalg.solve(information + prior, pull - prior @ moved)
    offsets = np.full((68, 3), np.nan)
    offsets[used] = np.where(seen[:, None], moved.reshape(-1, 3), np.nan)
    return Calibration(
        offsets.round(3), model.name, model.mean_landmarks.round(3), len(image), len(frames_of)
    )


def _spread_sample(image: Floats, subject: Ints) -> Ints:
    """At most `_MOST_FRAMES` frames, taken from the subjects in turn, whatever order they came in."""
    shuffle = np.modf(np.abs(image).sum(axis=(1, 2)) * np.pi)[0]
    order = np.lexsort((shuffle, subject))
    turn = np.arange(len(order)) - np.searchsorted(subject[order], subject[order])
    return order[np.lexsort((shuffle[order], turn))[:_MOST_FRAMES]]


def _evidence(basis: Basis, image: Floats, given: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Normal equations for moving the mean landmarks, with each frame's pose and shape eliminated.

    Averaging the residuals instead would miss the part of the offset that every fit has bent to absorb.
    """
    solution, weights = solver.solve_with_weights(basis, image, given)
    rows, gain = solver.linearise(basis, solution, image, weights)
    frames, count = gain.shape
    own, residual = rows[..., :-1].astype(np.float64), rows[..., -1].astype(np.float64)
    flat = own.reshape(frames, 2 * count, -1)
    whiten = np.linalg.inv(np.linalg.cholesky(flat.mT @ flat + np.diag(solver.prior_precision(basis))))
    # A point's offset reaches the image through the top rows of the rotation.
    reach = solution.rotation[:, None, :2] * (gain * np.sqrt(shares)[:, None])[..., None, None]
    shared = (reach.mT @ own.transpose(0, 2, 1, 3)).reshape(frames, 3 * count, -1)
    absorbed = (whiten @ shared.mT).reshape(-1, 3 * count)
    information = -absorbed.T @ absorbed
    point = np.arange(count)
    information.reshape(count, 3, count, 3)[point, :, point] += (reach.mT @ reach).sum(axis=0)
    return information, np.einsum("fnij,fin,f->nj", reach, residual, np.sqrt(shares)).ravel()


def _with_nulls(points: Floats) -> list[list[float | None]]:
    return [[None if np.isnan(value) else value for value in point] for point in points.tolist()]
