"""What the driver, the coordinator and the tasks all need on Ray."""
