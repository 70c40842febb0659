"""For those who come from Apache Storm."""
