"""Detects a file's encoding, and turns its bytes into lines."""

import codecs
import re

from rainband.topology.core.errors import TopologyError

from .splitting import split_lines

_MARKS = {  # the longer ones first, since UTF-32's begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip file or a workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "Parquet",
    b"%PDF-": "a PDF",
}
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}")  # Western words never have so many accents in a row


class Garbled(str):
    """Stands in for a line that cannot be read, with its bytes and the reason."""

    raw: bytes
    why: str


def garbled(raw: bytes, why: str) -> Garbled:
    line = Garbled(raw.decode(errors="replace"))
    line.raw, line.why = raw, why
    return line


def check_encoding(name: str | None) -> str | None:
    try:
        return None if name is None else "".encode(name).decode(name) + codecs.lookup(name).name
    except (LookupError, TypeError):
        raise TopologyError(f"encoding must be a name such as 'cp1252', not {name!r}.") from None


class Decoding:
    """Finds line endings and decodes lines, for the file that begins with `head`.

    A byte-order mark overrides `encoding`. With neither, the file is read as UTF-8. A line that is
    not valid UTF-8 is then tried as Windows-1252, unless `head` shows that the file is UTF-8. The
    bytes cannot tell Windows-1252 from its neighbours, so `doubt` then has a warning to give.
    """

    def __init__(self, head: bytes, encoding: str | None) -> None:
        for magic, kind in _NOT_TEXT.items():
            if head.startswith(magic):
                raise ValueError(f"it is {kind}. Save it as text, plain or gzip.")
        if head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]:
            raise ValueError("it is a tar archive. Unpack it first.")
        mark = next((mark for mark in _MARKS if head.startswith(mark)), b"")
        name = _MARKS.get(mark) or encoding or _unmarked_utf16(head)
        named = {"utf-16": "utf-16-le", "utf-32": "utf-32-le", "utf-8-sig": "utf-8", None: "utf-8"}
        self.name = named.get(name, name or "")
        self.start = len(mark)
        self.doubt: str | None = None
        self._lenient = name is None and not _proves_utf8(head)
        self._feed, self._return = "\n".encode(self.name), "\r".encode(self.name)
        self.unit = len(self._feed)
        endings = (self._return + self._feed, self._return, self._feed)
        self._ending = re.compile(b"|".join(map(re.escape, endings)))

    def last_end(self, data: bytes | bytearray, since: int) -> int:
        """Returns the offset after the last whole line, or 0.

        A CR at the very end does not count, since its LF may still be to come.
        """
        for ending, limit in (self._feed, len(data)), (self._return, len(data) - self.unit):
            at = data.rfind(ending, since, max(limit, 0))
            while at > 0 and at % self.unit:
                at = data.rfind(ending, since, at + self.unit - 1)
            if at >= 0:
                return at + self.unit
        return 0

    def first_end(self, data: bytes | bytearray, since: int = 0) -> int:
        """Returns the offset after the first line, or 0 if there is no whole line."""
        while (found := self._ending.search(data, since)) and found.start() % self.unit:
            since = found.start() + 1
        return found.end() if found else 0

    def lines(self, data: bytes) -> list[str]:
        try:
            text = data.decode(self.name)
        except UnicodeError:
            lines, start = [], 0
            while start < len(data):
                end = self.first_end(data, start) or len(data)
                lines.append(self._line(data[start:end]))
                start = end
            return lines
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        return split_lines(text)

    def _line(self, raw: bytes) -> str:
        raw = raw.removesuffix(self._feed).removesuffix(self._return)
        western = self._lenient and not _OTHER_SCRIPT.search(raw)
        for name in (self.name, "cp1252") if western else (self.name,):
            try:
                line = raw.decode(name)
            except UnicodeError:
                continue
            if name != self.name and self.doubt is None:
                self.doubt = _doubt(line)
            return line
        tried = self.name.upper() + (" or Windows-1252" if self._lenient else "")
        return garbled(raw, f"it is not {tried}. Save the file as UTF-8, or give its encoding=.")


def _doubt(line: str) -> str:
    word = next(word for word in re.split(r"[ \t,;|\"]", line) if not word.isascii())
    return (
        f"is not UTF-8, so it is read as Windows-1252, which gives {word[:40]!r}. If that is "
        "wrong, give its encoding=, such as 'cp1250'; if it is right, give encoding='cp1252'."
    )


def _unmarked_utf16(head: bytes) -> str | None:
    even, odd = head[0:200:2], head[1:200:2]
    for name, low, high in ("utf-16-le", even, odd), ("utf-16-be", odd, even):
        if 2 * high.count(0) > len(high) > 1 and 10 * low.count(0) < len(low):
            return name
    return None


def _proves_utf8(head: bytes) -> bool:
    """Whether more of the non-ASCII characters in `head` are valid UTF-8 than are invalid."""
    text = head.decode(errors="replace")
    return len(text) - len(text.encode("ascii", "ignore")) > 2 * text.count("\ufffd")
