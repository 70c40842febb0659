"""The flag that interrupts a task's loop over tuples."""


class Attention:
    """Asks a loop over tuples to return. Checking this flag is cheaper than reading the clock."""

    def __init__(self) -> None:
        self.asked = False

    def ask(self) -> None:
        self.asked = True
