"""Check a store: its files, its labels against its landmarks, and the dataset as a whole."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
