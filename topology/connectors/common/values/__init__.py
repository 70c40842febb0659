"""Converts text, as people and programs write it, to typed values."""
