"""The in-memory shell: the same tasks and coordinator in one thread, on a virtual clock."""
