"""What a thermal picture shows at the place of a face: bare eyes, glasses, and whether dark is warm."""
