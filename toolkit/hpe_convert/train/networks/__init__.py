"""The networks. `table` lists them, and `network` says what each must provide."""
