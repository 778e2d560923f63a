"""Inner canthi of unlabelled thermal frames."""
