"""The options of `canthus`, and those that it shares with `CanthusMeter`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hpe_convert.runtime.options import AnyPath, FrameOptions, Options, ParallelOptions, WriteOptions, option

if TYPE_CHECKING:
    from dl3dmm import FaceModel


USUAL_FPS = 25.0


@dataclass(frozen=True, kw_only=True)
class MeterOptions(Options):
    unit: str | None = option(
        None,
        "What the values are: celsius, fahrenheit, kelvin, centikelvin, decikelvin, millikelvin, "
        "centicelsius, decicelsius, kelvin/25 or kelvin/64.  [default: intensities]",
        "NAME",
    )
    model: AnyPath | FaceModel | None = option(
        None, "A face model.  [default: the built-in head]", "PATH", recorded=False
    )
    network: AnyPath | None = option(
        None, "Find faces with this run of `train --preset landmarks-cpu`.", "RUN", recorded=False
    )
    protocol: str = option(
        "default",
        "paper: affine camera, rings of edges, hidden point removal.",
        "NAME",
        choices=("default", "paper"),
    )
    ring: int = option(4, "The region searched for the hottest point.", "K", within=(1, 4))
    ring_mm: float | None = option(None, "The width of a ring.  [default: 2.8]", "MM", within=(0.1, 20))
    max_turn_deg: float = option(
        30.0, "A head turned further gives no reading.", "DEGREES", flag="--max-turn", within=(0, 90)
    )
    polarity: str = option(
        "auto",
        "What is warm in an 8-bit picture: white-hot, black-hot, or auto to tell from its faces.",
        "NAME",
        choices=("auto", "white-hot", "black-hot"),
    )
    reference: str | float | None = option(
        None,
        "Correct by a blackbody that is set to these degrees Celsius. Add @X1,Y1,X2,Y2 to say where it is.",
        "CELSIUS",
    )


@dataclass(frozen=True, kw_only=True)
class CanthusOptions(MeterOptions, FrameOptions, WriteOptions, ParallelOptions):
    keypoints: AnyPath | None = option(
        None,
        "OpenPose JSON (file or folder), a table of keypoints or canthi, 'detector', or 'labels' for a store's "
        "own landmarks.  [default: the source's *_keypoints.json, else the detector]",
        "PATH",
        recorded=False,
    )
    emissivity: float | None = option(
        None, "For R-JPEGs; skin has 0.98.  [default: the file's own]", "E", within=(0.1, 1)
    )
    pixels: str = option(
        "picture",
        "What keypoints and results count in an R-JPEG: its picture, or its temperature grid.",
        "NAME",
        choices=("picture", "grid"),
    )
    sequences: str = option(
        "auto",
        "What stacks and numbered files are: recordings, stills, or auto to tell from their pixels.",
        "KIND",
        choices=("auto", "recordings", "stills"),
    )
    fps: float | None = option(
        None, "A recording's frames a second.  [default: a video's own, else 25]", "N", within=(0.01, 1000)
    )
    overlays: bool = option(False, "Draw every frame under OUT/overlays.")
    window_s: float = option(
        1.0, "The span of a recording's window reading.", "SECONDS", flag="--window", within=(0.001, 60)
    )
