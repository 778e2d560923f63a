"""Labelled datasets, and other stores, as stores of cube labels."""
