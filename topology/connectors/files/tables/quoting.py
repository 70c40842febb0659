"""Splits lines into rows with the csv module, in forms of quoting that it cannot read alone."""

import csv
import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Quoting:
    quote: str | None
    escape: str | None = None

    def reader(self, lines: Sequence[str], delimiter: str, *, strip: bool, strict: bool) -> Any:
        if self.quote and self.quote in (text := "\n".join(lines)):
            mended = _mender(delimiter, self.quote, self.escape, strip)(text)
            lines = lines if mended is text else mended.split("\n")
        return csv.reader(
            [line + "\n" for line in lines],
            delimiter=delimiter,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=strip,
            strict=strict,
        )


@functools.cache
def _mender(delimiter: str, quote: str, escape: str | None, strip: bool) -> Callable[[str], str]:
    """Returns a function that rewrites quoted cells in the standard form, and keeps the lines.

    It drops the spaces after a closing quote, and doubles an escaped quote. The csv module's own
    `escapechar` would also drop the backslashes of a path, which Spark writes as they are.
    """
    d, q, e = (re.escape(mark or "") for mark in (delimiter, quote, escape))
    spaces = " \t".replace(delimiter, "")
    padding = rf"[{spaces}]++(?![^{d}\n])"
    signs = [quote + space for space in spaces] + ([escape] if escape else [])
    padded = re.compile(q + padding)
    inside = rf"[^{q}{e}]++|{q}{q}" + (rf"|{e}[{q}{e}]?+" if escape else "")
    before = " *" if strip and delimiter != " " else ""
    # The last cell may be open, with its end in lines that are still to come.
    cell = re.compile(rf"(?<![^{d}\n])({before}{q})((?:{inside})*+)({q}|\Z)(?:{padding})?")
    escaped = re.compile(rf"{e}([{q}{e}])")

    def unescape(found: re.Match[str]) -> str:
        return 2 * quote if found[1] == quote else found[1]

    def standard(found: re.Match[str]) -> str:
        return found[1] + (escaped.sub(unescape, found[2]) if escape else found[2]) + found[3]

    def mend(text: str) -> str:
        # The searches go from the fastest to the most exact.
        if any(sign[-1] in text and sign in text for sign in signs):
            return cell.sub(standard, text) if escape or padded.search(text) else text
        return text

    return mend
