"""A store's validation as one HTML file."""

from hpe_convert.report.page import write_report

__all__ = ["write_report"]
