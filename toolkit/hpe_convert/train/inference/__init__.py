"""Using a trained network: to score it, to predict and to export it."""
