"""The Ray shell: actors for tasks and the coordinator, local mode, and the driver's handle."""
