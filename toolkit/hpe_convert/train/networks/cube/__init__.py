"""The cube network."""
