"""Model and mesh files."""
