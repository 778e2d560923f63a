"""Thermal ground truth from landmarks."""

from hpe_convert.jobs.thermal.job import CALIBRATION_FILE, MODEL_FILE, thermal
from hpe_convert.jobs.thermal.summary import fit_summary

__all__ = ["CALIBRATION_FILE", "MODEL_FILE", "fit_summary", "thermal"]
