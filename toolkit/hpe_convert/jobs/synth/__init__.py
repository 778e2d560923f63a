"""Stores of generated people."""
