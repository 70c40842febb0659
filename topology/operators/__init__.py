"""The bolts behind the fluent steps."""
