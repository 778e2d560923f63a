from .job import panoptic

__all__ = ["panoptic"]
