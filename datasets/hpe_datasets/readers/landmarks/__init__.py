"""Images with face landmarks."""
