"""The kinds of window, and the bolt that computes each kind."""
