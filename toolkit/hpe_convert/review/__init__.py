"""The label editor: a local page whose decisions go to a corrections file."""

from hpe_convert.review.server import review

__all__ = ["review"]
