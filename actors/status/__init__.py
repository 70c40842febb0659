"""What users see of a run: rates, the state of each task and step, and the result."""
