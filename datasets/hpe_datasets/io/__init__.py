"""Bytes to text, pixels and frames, for any format."""
