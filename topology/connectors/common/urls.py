"""Keeps the passwords and signatures in URLs out of messages."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from rainband.topology.core.errors import TopologyError

_LOGIN = re.compile(r"(?<=://)(?:[^/]*|[^/:]*:.*)@")  # a password may have a bare / or @
_QUERY = re.compile(r"\?[^/?]*=.*")  # any other question mark is part of a glob
_URL = re.compile(r"\w+://[^\s'\"]+")


def is_url(path: str) -> bool:
    return "://" in path


def is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def without_query(url: str) -> str:
    return url.partition("?")[0] if is_http(url) else _QUERY.sub("", url)


def shown(path: str) -> str:
    """Returns a URL without its login and query. A local path is returned unchanged."""
    return without_query(_LOGIN.sub("", path)) if is_url(path) else path


def scrubbed(error: BaseException, urls: Iterable[str]) -> str:
    """Returns a client library's error on one line, without the secrets of these URLs."""
    text = str(error)
    for url in filter(is_url, urls):
        text = text.replace(url, shown(url))
        for password in _passwords(url):
            text = text.replace(password, "***")
    text = _URL.sub(lambda url: shown(url[0]), text)  # the library may have re-encoded a URL
    return " ".join(text.split()).rstrip(".")


def _passwords(url: str) -> list[str]:
    written = [login[:-1].partition(":")[2] for login in _LOGIN.findall(url)]
    named = [value for name, value in parse_qsl(url.partition("?")[2]) if "password" in name]
    return list(filter(None, [*written, *map(unquote, written), *named]))


@dataclass(frozen=True)
class Url:
    """A server's URL: `whole` is for connecting, and `shown` is safe to put in messages."""

    shown: str
    whole: str = field(repr=False)

    @classmethod
    def parse(cls, url: str, example: str) -> "Url":
        """Checks `url`. The error never quotes it: any part of a bad URL may be the password."""
        try:
            parts = urlsplit(url)
            _ = parts.port
            sound = "@" not in parts.path + parts.query and "#" not in url
            sound = sound and parts.netloc.count("@") <= 1
        except ValueError:
            sound = False
        if not sound:
            raise TopologyError(
                f"The URL cannot be read. It should look like {example}, with a number for the "
                "port, and with any of @ / ? # [ ] in the password percent-encoded (@ is %40)."
            )
        return cls(shown(url.partition("?")[0]), url)

    def scrub(self, error: BaseException) -> str:
        return scrubbed(error, [self.whole])
