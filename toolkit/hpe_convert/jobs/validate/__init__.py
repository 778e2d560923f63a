"""Check a store: its files, its labels against its landmarks, and the dataset as a whole."""
