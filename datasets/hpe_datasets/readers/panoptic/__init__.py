"""CMU Panoptic's files: calibration, faces, bodies and the layout of a sequence."""

from hpe_datasets.readers.panoptic.cameras import Cameras, read_calibration
from hpe_datasets.readers.panoptic.people import Bodies, Faces, parse_bodies, parse_faces
from hpe_datasets.readers.panoptic.sequence import Recording, find_sequences, open_recording

__all__ = [
    "Bodies",
    "Cameras",
    "Faces",
    "Recording",
    "find_sequences",
    "open_recording",
    "parse_bodies",
    "parse_faces",
    "read_calibration",
]
