"""Head poses in images and video, as a table, overlays or a store."""
