"""The process that runs the coordinator, and carries out its instructions on Ray."""
