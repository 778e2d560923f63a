"""The errors of a checkpoint, a table of predictions or a canthus result."""
