from .server import review

__all__ = ["review"]
