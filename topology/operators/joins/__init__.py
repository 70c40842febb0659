"""The bolts that join two streams."""
