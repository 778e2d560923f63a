"""Where the any-side network's weights are: the heads in this package, and the backbone in the user's cache."""

import sys
from pathlib import Path

from hpe_convert.runtime.cache import cache_folder
from hpe_convert.train.networks.any_side import TRUNK
from hpe_datasets.errors import InputError

HEADS_FILE = Path(__file__).with_name("heads.safetensors")
_REPOSITORY, _FILE = f"timm/{TRUNK}", "model.safetensors"


def backbone_file() -> Path:
    return cache_folder() / "dinov2-small" / _FILE


def require_backbone() -> Path:
    """The backbone's file. It is fetched on first use, with a line that says so."""
    if not (path := backbone_file()).is_file():
        from huggingface_hub import hf_hub_download

        print(f"Fetching DINOv2-small ({_REPOSITORY}, 88 MB) into {path.parent}", file=sys.stderr)
        try:
            hf_hub_download(_REPOSITORY, _FILE, local_dir=path.parent)
        except Exception as error:  # The hub's errors share no base class.
            raise InputError(
                f"could not fetch {_REPOSITORY} from the Hugging Face hub ({type(error).__name__}). "
                f"Get its {_FILE} elsewhere, and put it in {path.parent}"
            ) from error
    return path
