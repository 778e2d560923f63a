"""Anyone's poses as a table."""
