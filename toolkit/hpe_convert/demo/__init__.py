"""Every job on generated heads, with nothing to download."""
