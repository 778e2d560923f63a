"""The dome's HD cameras: the calibration file, and projection with lens distortion."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError
from hpe_datasets.io.files import FileTree
from hpe_datasets.io.text import parse_json
from hpe_datasets.rotations import is_rotation


@dataclass(frozen=True)
class Cameras:
    """C calibrated cameras. The world is in centimetres, y down; `P = rotation @ X + translation_cm`."""

    node: Array  # (C,) the number in `hd_00_NN`
    size_wh: Array  # (C, 2)
    intrinsics: Floats  # (C, 3, 3)
    distortion: Floats  # (C, 5) k1, k2, p1, p2, k3, as in OpenCV
    rotation: Floats  # (C, 3, 3)
    translation_cm: Floats  # (C, 3)
    turning_radius: Floats  # (C,) see `turning_radius`

    def __len__(self) -> int:
        return len(self.node)

    @property
    def position_cm(self) -> Floats:
        """(C, 3) where each camera is in the world."""
        return -(self.rotation.mT @ self.translation_cm[..., None])[..., 0]

    def take(self, rows: Sequence[int] | Array) -> Cameras:
        """The cameras in `rows`, which may repeat."""
        return Cameras(*(getattr(self, field.name)[rows] for field in fields(self)))

    def to_camera(self, world_cm: Floats) -> Floats:
        """World points (N, 3) or (C, N, 3) in each camera's frame: (C, N, 3)."""
        # Transposed twice, so that x, y and z each lie together in memory for `project`.
        return (self.rotation @ world_cm.mT + self.translation_cm[..., None]).mT

    def project(self, camera_cm: Floats) -> Floats:
        """Pixels (C, N, 2) of camera-frame points (C, N, 3).

        NaN for a point behind the camera or past the turning radius, where the formula gives a phantom.
        """
        depth = np.where(camera_cm[..., 2] > 0, camera_cm[..., 2], np.nan)
        x, y = camera_cm[..., 0] / depth, camera_cm[..., 1] / depth
        x[x * x + y * y >= self.turning_radius[:, None] ** 2] = np.nan
        return np.stack(self.distort(x, y), axis=-1)

    def distort(self, x: Floats, y: Floats, *, like_toolbox: bool = False) -> tuple[Floats, Floats]:
        """Pixel columns and rows (C, N) of points on the plane z = 1, whether or not they can be seen.

        `like_toolbox` repeats a slip of the official toolbox, which feeds the distorted x into y.
        """
        k1, k2, p1, p2, k3 = self.distortion.T[..., None]
        (fx, skew, cx), (_, fy, cy), _ = np.moveaxis(self.intrinsics, 0, -1)[..., None]
        q = x * x + y * y
        gain = 1 + q * (k1 + q * (k2 + q * k3))
        bent_x = x * gain + 2 * p1 * x * y + p2 * (q + 2 * x * x)
        bent_y = y * gain + 2 * p2 * (bent_x if like_toolbox else x) * y + p1 * (q + 2 * y * y)
        return fx * bent_x + skew * bent_y + cx, fy * bent_y + cy


def turning_radius(distortion: Floats) -> float:
    """The distance from the axis, at z = 1, past which the radial polynomial moves points back inwards."""
    k1, k2, _, _, k3 = distortion
    roots = np.roots([7 * k3, 5 * k2, 3 * k1, 1])  # of d(r gain) / dr, in r squared
    return float(np.sqrt(roots.real[(roots.imag == 0) & (roots.real > 0)].min(initial=np.inf)))


def read_calibration(path: Path) -> Cameras:
    """The HD cameras of a `calibration_<sequence>.json`, in the order of their numbers."""
    try:
        tree = FileTree(path)
        listed = parse_json(tree.read(tree.files[0]))["cameras"]
        hd = sorted((c for c in listed if c["type"] == "hd" and c["panel"] == 0), key=lambda c: c["node"])
        if not hd or len({camera["node"] for camera in hd}) < len(hd):
            raise ValueError("it must list at least one HD camera, and each only once")

        def stack(key: str, *shape: int) -> Floats:
            values = np.array([np.reshape(camera[key], shape) for camera in hd], np.float64)
            if not np.isfinite(values).all():
                raise ValueError(f"{key} holds something that is not a number")
            return values

        size_wh, intrinsics, rotation = stack("resolution", 2), stack("K", 3, 3), stack("R", 3, 3)
        if not is_rotation(rotation).all():
            raise ValueError("an R is not a rotation")
        if min(size_wh.min(), intrinsics[:, 0, 0].min(), intrinsics[:, 1, 1].min()) <= 0:
            raise ValueError("a resolution or focal length is not positive")
        distortion = stack("distCoef", 5)
        return Cameras(
            node=stack("node").astype(np.int64),
            size_wh=size_wh.astype(np.int64),
            intrinsics=intrinsics,
            distortion=distortion,
            rotation=rotation,
            translation_cm=stack("t", 3),
            turning_radius=np.array([turning_radius(row) for row in distortion]),
        )
    except KeyError as error:
        raise InputError(f"{path}: not a Panoptic calibration: {error} is missing") from error
    except (TypeError, ValueError) as error:
        raise InputError(f"{path}: not a usable Panoptic calibration: {error}") from error
