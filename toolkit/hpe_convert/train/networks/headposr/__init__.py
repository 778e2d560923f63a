"""HeadPosr."""
