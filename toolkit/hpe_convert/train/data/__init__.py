"""Stores as batches of tensors."""
