"""Measures a task: where its time goes, its hot keys, and samples of its tuples."""
