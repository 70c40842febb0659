"""The subcommands of `rainband`."""
