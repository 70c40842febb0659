"""Plain data and functions that every layer uses: tuples, times, the graph and pickling."""
