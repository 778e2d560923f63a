"""PyTorch and Lightning hooks for stores, and the networks. Needs the `train` extra."""

import lazy_loader

from hpe_convert.runtime.extras import require_extra

# Imported on first use: a plain PyTorch loop does not wait for Lightning, nor the command line for torch.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name in __all__:
        require_extra("train")
    return _load(name)
