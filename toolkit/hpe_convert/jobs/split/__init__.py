"""Saved splits of a store."""
