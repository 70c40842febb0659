"""Connects the driver to a Ray, or starts a private one."""
