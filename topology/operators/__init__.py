"""The bolts behind the fluent steps, and the planner that fuses them."""
