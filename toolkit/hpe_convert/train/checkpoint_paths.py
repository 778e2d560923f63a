"""How checkpoints are named. Free of torch, which a table of poses or boxes does not need."""

import os
from pathlib import Path

FORMAT_VERSION = 1
METADATA_KEY = "hpe_convert"  # Of the settings, in a checkpoint and in an ONNX file.
MODEL_FILE = "model.safetensors"
# The pickled kinds count too, so that they are refused as checkpoints and not as tables.
_CHECKPOINT_SUFFIXES = (".safetensors", ".pt", ".pth", ".ckpt")


def names_checkpoint(path: str | os.PathLike[str]) -> bool:
    """Whether a path is meant as a run's folder or a checkpoint, as opposed to a table."""
    return Path(path).is_dir() or Path(path).suffix.lower() in _CHECKPOINT_SUFFIXES
