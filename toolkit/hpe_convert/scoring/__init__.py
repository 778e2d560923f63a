"""Predictions against a store's labels."""
