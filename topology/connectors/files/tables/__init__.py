"""Finds the table in a CSV file, and splits its lines into rows."""
