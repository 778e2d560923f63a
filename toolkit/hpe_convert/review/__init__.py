"""The label editor: a local page whose decisions go to a corrections file."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
