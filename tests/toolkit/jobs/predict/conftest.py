from support.models import detector

__all__ = ["detector"]
