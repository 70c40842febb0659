"""The classes that users extend: spouts, bolts, sinks and groupings."""
