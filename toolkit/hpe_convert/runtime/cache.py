"""Where fetched models are kept."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """$HPE_CONVERT_CACHE, which defaults to `hpe-convert` in the user's cache folder."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("HPE_CONVERT_CACHE") or user_cache / "hpe-convert")
