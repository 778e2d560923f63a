from .job import CanthusResult, canthus
from .meter import CanthusMeter, Measurement
from .overlay import draw_canthi

__all__ = ["CanthusMeter", "CanthusResult", "Measurement", "canthus", "draw_canthi"]
