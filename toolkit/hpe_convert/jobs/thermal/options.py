"""The options of `thermal`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hpe_convert.runtime.options import AnyPath, StoreOptions, option

if TYPE_CHECKING:
    from dl3dmm import FaceModel


@dataclass(frozen=True, kw_only=True)
class ThermalOptions(StoreOptions):
    preload = ("hpe_convert.jobs.thermal.job:load_kernels",)

    model: AnyPath | FaceModel | None = option(
        None, "The face model to fit.  [default: the built-in head]", "PATH", recorded=False
    )
    calibration: AnyPath | bool = option(
        True,
        "Reuse an earlier store's calibration.json.  [default: estimated from the source]",
        "FILE",
        flag="--calibration",
        recorded=False,
    )
    protocol: str = option(
        "default",
        "paper: affine camera, ridge, hidden point removal, rings of edges.",
        "NAME",
        choices=("default", "paper"),
        recorded=False,
    )
    ring_mm: float | None = option(
        None,
        "A ring's step along the surface.  [default: 2.8; edges on the paper's mesh]",
        "MM",
        within=(0.1, 20),
    )
    subject: str | None = option(None, "Finds the subject in a frame's path, as in '^[^_]+'.", "REGEX")
    scheme: AnyPath | None = option(
        None, "The landmarks' scheme, such as wflw98, or a file of your own.", "NAME|FILE", recorded=False
    )
    keep_misplaced: bool = option(
        False, "Write the store even if its landmarks are misplaced, to look at them.", recorded=False
    )
    swap_axes: bool = option(False, "Read x as y and y as x.")
