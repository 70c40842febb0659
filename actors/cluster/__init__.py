"""Runs a topology on Ray: the tasks' and the coordinator's actors, local mode, and the driver."""
