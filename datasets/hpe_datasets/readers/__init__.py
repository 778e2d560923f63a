"""A module or package for each format of labels."""
