"""Inner canthi of unlabelled thermal frames."""

from hpe_convert.finders.weights import detector_is_cached, fetch_detector
from hpe_convert.jobs.canthus.job import CanthusResult, canthus
from hpe_convert.jobs.canthus.meter import CanthusMeter, Measurement
from hpe_convert.jobs.canthus.overlay import draw_canthi

__all__ = [
    "CanthusMeter",
    "CanthusResult",
    "Measurement",
    "canthus",
    "detector_is_cached",
    "draw_canthi",
    "fetch_detector",
]
