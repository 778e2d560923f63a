"""A summary of a store."""
