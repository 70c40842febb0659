"""Runs the `rainband` command as `python -m rainband.actors.console`, if it is not on the PATH."""

from .cli import main

main()
