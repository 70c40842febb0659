"""Containers for a stateful bolt, which can keep most of their items on disk."""
