"""Labels drawn on pictures."""
