"""Fit a corrected thermal frame again, so that its mesh, canthi and regions follow the correction."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from hpe_convert.cube import Pose
from hpe_convert.store.format import CALIBRATION_FILE, MODEL_FILE
from hpe_convert.store.manifest import Manifest
from hpe_convert.store.schema import HeadColumns
from hpe_convert.store.shard import Shard
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError
from hpe_datasets.landmarks import CANTHI, INNER, NOSE_TIP
from hpe_datasets.records import EDGE_MM

if TYPE_CHECKING:
    import dl3dmm

# How far a point that a person placed may end from its place, and how far the others give way to it.
_PLACED_MM, _OTHERS_MM = 0.02, 2.0
_STILL_VERTICES = 300
_UNDOING_ROUNDS = 4


@dataclass(frozen=True)
class Refitter:
    """What a thermal store's frames were fitted with. The files are read when a frame first needs them."""

    model_file: bytes
    calibration_file: bytes
    protocol: str
    ring_mm: float | None

    @classmethod
    def of(cls, manifest: Manifest, files: Mapping[str, bytes]) -> Self | None:
        """None unless the store is a thermal one."""
        if MODEL_FILE not in files:
            return None
        ring_mm = manifest.get("thermal", {}).get("ring_mm")
        protocol = "paper" if manifest.protocol == "paper" else "default"
        return cls(files[MODEL_FILE], files.get(CALIBRATION_FILE, b""), protocol, ring_mm)

    @property
    def model(self) -> dl3dmm.FaceModel:
        return _loaded(self)[0]

    def refit(self, shard: Shard, rows: Array, given: Pose, placed_xy: Floats) -> Pose:
        """Write the thermal columns of these rows anew, and give their poses.

        The fit holds each part of `given` that is known, and the known ones of the landmarks `placed_xy`.
        A head without thermal ground truth keeps the pose that was given. Without its picture, a head
        keeps what was known of its glasses.
        """
        from hpe_convert.store.thermal_truth import covered_column, thermal_columns

        pose = Pose(*(part.copy() for part in given))
        for at in np.flatnonzero(np.isfinite(shard.thermal.camera[rows, 0, 0])).tolist():
            model, regions = _loaded(self)
            row = rows[at : at + 1]
            landmarks = shard.columns[HeadColumns.landmarks.name][row].astype(float)
            fit = self._fit(landmarks, given.rotation[at])
            if not fit.ok.all():
                raise InputError(f"no face fits the corrected points of {shard.heads.id[row[0]]}")
            held_xy, canthi = placed_xy[at].copy(), list(CANTHI)
            if np.isfinite(held_xy[canthi]).any() and all(np.isnan(part[at]).all() for part in given):
                # A face is nearly symmetric, so one canthus would drag the other along.
                unplaced = np.isnan(held_xy[canthi])
                held_xy[canthi] = np.where(unplaced, shard.thermal.canthus[row[0]], held_xy[canthi])
            fit = _through(_put(fit, given.nose_xy[at], given.edge_px[at]), model, held_xy)
            fit = _put(fit, given.nose_xy[at], np.nan)
            for name, values in thermal_columns(model, regions, fit, landmarks).items():
                shard.columns[name][row] = values
            image = shard.images[shard.heads.image[row[0]]]
            if (covered := shard.thermal.canthus_covered) is not None and isinstance(image, bytes) and image:
                covered[row] = covered_column([image], np.zeros(1, int), fit)
            pose.rotation[at], pose.nose_xy[at] = fit.rotation[0], fit.landmarks[0, NOSE_TIP]
            pose.edge_px[at] = EDGE_MM * fit.scale[0]
        return pose

    def _fit(self, landmarks: Floats, rotation: Floats) -> dl3dmm.Fit:
        import dl3dmm

        if np.isnan(rotation).any():
            return dl3dmm.fit_landmarks(self.model, landmarks, protocol=self.protocol)
        # The paper's affine camera cannot hold a rotation, so only its rule for visibility is kept.
        return replace(dl3dmm.fit_landmarks(self.model, landmarks, rotation=rotation), protocol=self.protocol)


def _put(fit: dl3dmm.Fit, nose_xy: Floats, edge_px: float) -> dl3dmm.Fit:
    """The fit of one head, scaled about its nose tip and moved, as far as a size and a place are known."""
    own_xy = fit.landmarks[0, NOSE_TIP]
    growth = 1.0 if np.isnan(edge_px) else edge_px / (EDGE_MM * fit.scale[0])
    shift_xy = np.where(np.isnan(nose_xy), own_xy, nose_xy) - growth * own_xy
    camera = fit.camera * growth
    camera[..., 3] += shift_xy
    return replace(fit, camera=camera, scale=fit.scale * growth, landmarks=fit.landmarks * growth + shift_xy)


def _through(fit: dl3dmm.Fit, model: dl3dmm.FaceModel, placed_xy: Floats) -> dl3dmm.Fit:
    """The least change of one head's shape that takes it through the known ones of these landmarks.

    The usual fit would meet a moved point part of the way, or discount it as wild.
    """
    is_placed = np.isfinite(placed_xy).all(axis=1)
    if not (is_placed[INNER] & model.landmarks.valid[INNER]).any():
        return fit
    # The model's modes are wide, so points all over the head must hold the rest of it still.
    spread = slice(None, None, max(len(model.mean) // _STILL_VERTICES, 1))
    to_px = fit.camera[0, :, :3].T
    modes_px = model.landmark_components @ to_px  # (K, 68, 2)
    moves_px = np.concatenate([modes_px[:, INNER], model.components[:, spread] @ to_px], axis=1)
    wanted_px, slack_mm = np.zeros(moves_px.shape[1:]), np.full(moves_px.shape[1], _OTHERS_MM)
    inner_px = (placed_xy - fit.landmarks[0])[INNER]
    wanted_px[: len(inner_px)] = np.nan_to_num(inner_px)
    slack_mm[np.flatnonzero(is_placed[INNER])] = _PLACED_MM
    gain = 1 / (fit.scale[0] * slack_mm)[:, None]
    design = np.nan_to_num(moves_px * gain).reshape(model.n_components, -1)
    wanted = (wanted_px * gain).ravel()
    step = np.linalg.solve(design @ design.T + np.eye(len(design)), design @ wanted)
    landmarks = fit.landmarks + np.tensordot(step, modes_px, 1)
    return replace(fit, coefficients=fit.coefficients + step, landmarks=landmarks)


@lru_cache(maxsize=2)
def _loaded(refitter: Refitter) -> tuple[dl3dmm.FaceModel, dl3dmm.Regions]:
    import dl3dmm

    with tempfile.TemporaryDirectory() as scratch:
        model_path, calibration_path = Path(scratch, MODEL_FILE), Path(scratch, CALIBRATION_FILE)
        model_path.write_bytes(refitter.model_file)
        calibration_path.write_bytes(refitter.calibration_file)
        model = plain = dl3dmm.load_model(model_path)
        if refitter.calibration_file:
            plain = _before(dl3dmm.load_calibration(calibration_path), model)
    return model, dl3dmm.canthus_regions(plain, ring_mm=refitter.ring_mm, protocol=refitter.protocol)


def _before(calibration: dl3dmm.Calibration, model: dl3dmm.FaceModel) -> dl3dmm.FaceModel:
    """The model that a calibration made this one from. A store holds only this one, but its rings are that one's."""
    opposite = replace(
        calibration, offsets_mm=-calibration.offsets_mm, model_landmarks_mm=model.mean_landmarks
    )
    plain = opposite.apply(model)
    for _ in range(_UNDOING_ROUNDS):
        again = replace(calibration, model_landmarks_mm=plain.mean_landmarks).apply(plain)
        plain = replace(plain, mean=plain.mean + model.mean - again.mean)
    return plain
