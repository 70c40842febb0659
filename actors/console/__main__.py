"""The `rainband` command, for where it is not on the PATH."""

from .cli import main

main()
