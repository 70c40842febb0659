"""Changes the number of tasks and their nodes while a topology runs."""
