"""Pose errors of a checkpoint or of a table of predictions."""

from hpe_convert.jobs.evaluate.job import evaluate
from hpe_convert.scoring.scores import PoseScores

__all__ = ["PoseScores", "evaluate"]
