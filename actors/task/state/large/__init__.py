"""State that is saved by its changes, and that may be larger than memory."""
