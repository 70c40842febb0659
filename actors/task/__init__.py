"""One task: its worker, its collector and the loop that calls the user's component."""
