"""Runs a bolt: its input queue, its calls, its time and its part in checkpoints."""
