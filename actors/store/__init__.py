"""Checkpoints at rest: their format, and the places that keep them."""
