"""Head-pose and thermal-face datasets as checked, training-ready HDF5 shards."""

import lazy_loader

__version__ = "0.2.0.dev0"

# The public names are listed in __init__.pyi and imported on first use, so that the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
