"""The errors of any model, of stored predictions or of a canthus result; and comparisons of models."""
