"""Reads files that are still being written, through their rotations."""
