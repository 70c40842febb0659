"""Fills a tuple's fields into the name of a subject or a topic, such as `orders.{country}`."""

import re
import string
from datetime import date
from uuid import UUID

from rainband.topology.core.errors import TopologyError
from rainband.topology.core.tuples import Tuple

from .messages import field_of


class Destination:
    """A value stays within one level of the name: it may hold nothing that `reserved` matches."""

    def __init__(self, setting: str, template: object, reserved: str) -> None:
        try:
            if not isinstance(template, str) or not template:
                raise ValueError("it must be text")
            parts = list(string.Formatter().parse(template))
            if any(field == "" or spec or conversion for _, field, spec, conversion in parts):
                raise ValueError("braces must hold just the name of a field")
        except ValueError as error:
            raise TopologyError(f"The {setting} {template!r} cannot be used: {error}.") from None
        self._setting, self._reserved = setting, re.compile(reserved)
        self._parts = [(text, field) for text, field, _, _ in parts]
        self.template = template
        self.fields = tuple(dict.fromkeys(field for _, field in self._parts if field))
        self.example = "".join(text + ("x" if field else "") for text, field in self._parts)

    def of(self, tup: Tuple) -> str:
        if not self.fields:
            return self.example
        return "".join(text + (self._text(tup, f) if f else "") for text, f in self._parts)

    def _text(self, tup: Tuple, field: str) -> str:
        value = field_of(tup, field, f"The {self._setting}")
        text = str(value) if isinstance(value, str | int | date | UUID) else ""
        if not text or self._reserved.search(text):
            raise ValueError(
                f"the field {field!r} is {value!r:.80}, which cannot be one level of a "
                f"{self._setting}. Give it text or an integer, with no separator or wildcard."
            )
        return text
