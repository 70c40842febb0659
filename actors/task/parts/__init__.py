"""Moves a task's parts of a checkpoint between its memory, its disk and the store."""
