"""Head poses from CMU Panoptic."""

from hpe_convert.jobs.panoptic.job import panoptic

__all__ = ["panoptic"]
