"""Predictions against a store's labels."""

MIN_IOU = 0.5  # The usual least overlap of a detection with its head.
