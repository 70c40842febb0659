"""Other engines' sides of the benchmarks.

Each function of `bytewax`, `flink`, `klein`, `pathway`, `ray_data` and `storm` installs its engine
if need be, and returns the command of a program that prints one JSON object. Unless the function
says otherwise, that is {"began": when the first item was read, "ended": when the last was counted,
"counts": ...}, with times in seconds since the epoch.
"""

from peers.install import Unavailable

__all__ = ["Unavailable"]
