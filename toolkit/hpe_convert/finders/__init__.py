"""Faces in pictures, and their tracks."""
