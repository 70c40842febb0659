"""Turns tuples into calls of a bolt, with one `Caller` for each kind of bolt."""
