"""Spouts and sinks for text, CSV and JSON Lines files."""
