"""A labelled dataset, or existing stores, to a store of cube labels."""

from hpe_convert.jobs.relabel.job import relabel

__all__ = ["relabel"]
