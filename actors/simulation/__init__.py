"""The simulator: runs the real tasks and coordinator in one thread, on a virtual clock."""
