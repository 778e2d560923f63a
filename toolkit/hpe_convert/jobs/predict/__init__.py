"""`predict` and `annotate`: head poses in images and video, as a table, overlays or a store."""
