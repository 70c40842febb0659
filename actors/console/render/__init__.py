"""Turns a status into tables, drawings, JSON and Prometheus metrics."""
