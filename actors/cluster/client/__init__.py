"""What a user's program calls: `run`, `start`, `submit`, `attach` and their handles."""
