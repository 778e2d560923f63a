"""The `model` commands. Each module is imported by itself, since `mesh` loads trimesh and the store."""
