"""The plain data that a task and the coordinator send each other."""
