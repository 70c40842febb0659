"""A server's URL, which may hold a password."""

from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from ..core.errors import TopologyError


@dataclass(frozen=True)
class Url:
    shown: str
    whole: str = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    @classmethod
    def parse(cls, url: str, example: str) -> "Url":
        """No error quotes `url`: in one that is malformed, any part may be the password."""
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
        found = [unquote(parts.password or "")]
        found += [value for name, value in parse_qsl(parts.query) if "password" in name]
        shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        return cls(shown, url, tuple(filter(None, found)))

    def scrub(self, error: BaseException) -> str:
        """What a client library says, on one line and with no password."""
        text = str(error)
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split()).rstrip(".")
