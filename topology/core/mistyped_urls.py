"""Refuses a mistyped URL, which would otherwise be taken for the path of a local folder."""

import re

from .errors import TopologyError

_KNOWN = "s3a?|gc?s|az|abfss?|hdfs|https?|s?ftp|file"
# Any scheme with one slash is a mistake. With no slash or no colon only a known one is, since
# "run:1" and "out//new" are fair names. One letter is no scheme, but a drive.
_MISTYPED = re.compile(
    rf"\s*(?:([a-z][a-z0-9+]+):(?:/(?!/)|\\+)|({_KNOWN})(?::(?!//)|;?//))", re.IGNORECASE
)


def refuse_mistyped_url(setting: str, text: str) -> None:
    """Raises for text such as "s3:/bucket". The error leaves out the rest, which may be secret."""
    if found := _MISTYPED.match(text):
        scheme = (found[1] or found[2]).lower()
        meant = "file:///" if scheme == "file" else f"{scheme}://"
        raise TopologyError(
            f"{setting} starts with {found[0]!r}, which looks like a mistyped URL. Start it with "
            f"{meant!r}, and give it as text, since a Path drops a slash. For a local folder of "
            "that name, give its absolute path."
        )
