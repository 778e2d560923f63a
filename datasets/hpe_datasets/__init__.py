"""What other people's files say: one module per format, all yielding the same records."""
