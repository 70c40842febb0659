"""What runs inside one task, given a `Clock` and a `Transport`. Start at runner.py."""
