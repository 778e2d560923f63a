"""PyTorch and Lightning hooks for stores, and the networks. Needs the `train` extra."""

import lazy_loader

import hpe_convert
from hpe_convert.runtime.extras import require_extra

# Imported on first use: a plain PyTorch loop does not wait for Lightning, nor the command line for torch.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ += ["predict"]  # Another name for `hpe_convert.predict`.


def __getattr__(name: str) -> object:
    if name in __all__:
        require_extra("train")
    return hpe_convert.predict if name == "predict" else _load(name)
