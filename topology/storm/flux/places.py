"""Tracks where each value is in a Flux file, so that an error can name the file and the key."""

import contextlib
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError


class FluxError(TopologyError):
    """An error whose message already names the file and the key."""


@dataclass(frozen=True)
class Place:
    """A value, with its file and the path of keys to it. The value of a missing key is None."""

    file: Path
    key: str
    value: Any

    def __getitem__(self, key: str) -> "Place":
        return Place(self.file, f"{self.key}.{key}".lstrip("."), self.mapping().get(key))

    def __bool__(self) -> bool:
        return self.value is not None

    def refuse(self, reason: str) -> NoReturn:
        where = f"{self.file}, at {self.key}" if self.key else self.file
        raise FluxError(f"{where}: {reason}") from None

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns any error in the block into a `FluxError` that names this place."""
        try:
            yield
        except FluxError:
            raise
        except TopologyError as error:
            self.refuse(str(error))
        except Exception as error:
            self.refuse(f"{type(error).__name__}: {error}")

    def mapping(self) -> dict[Any, Any]:
        if not isinstance(self.value, dict | None):
            self._expect("a mapping")
        return self.value or {}

    def only(self, keys: Sequence[str]) -> "Place":
        for key in self.mapping():
            if key not in keys:
                self[key].refuse(f"Flux has no such key here. {checks.choices(key, keys)}")
        return self

    def items(self) -> list["Place"]:
        if not isinstance(self.value, list | None):
            self._expect("a list")
        values = enumerate(self.value or ())
        return [Place(self.file, f"{self.key}[{index}]", value) for index, value in values]

    def text(self) -> str:
        if not isinstance(self.value, str) or not self.value:
            self._expect("text")
        return self.value

    def flag(self) -> bool:
        if not isinstance(self.value, bool | None):
            self._expect("true or false")
        return bool(self.value)

    def _expect(self, kind: str) -> NoReturn:
        if self.value is None:
            self.refuse(f"It is missing. Give it as {kind}.")
        self.refuse(f"It must be {kind}, not {reprlib.repr(self.value)}.")
