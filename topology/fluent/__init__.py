"""Checks the arguments of each fluent step, and adds its bolts to the topology.

streams.py has the methods that users call. It is the layer above, so a stream is `Any` here.
"""
