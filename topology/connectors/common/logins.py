"""Checks a broker's address, and the TLS and the login that go with it."""

import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError

from .urls import Url

MakeContext = Callable[[], ssl.SSLContext]


@dataclass(frozen=True)
class Endpoint:
    url: Url
    scheme: str
    host: str
    port: int
    user: str | None = field(repr=False)  # it may be a token
    password: str | None = field(repr=False)

    @classmethod
    def parse(cls, url: object, owner: str, ports: Mapping[str, int]) -> "Endpoint":
        """`ports` has the default port of each scheme that is allowed."""
        (scheme, port), *others = ports.items()
        example = f"{scheme}://user:password@host:{port}"
        if isinstance(url, str):
            checked, parts = Url.parse(url, example), urlsplit(url)
            if parts.scheme in ports and parts.hostname and not (parts.path[1:] or parts.query):
                user, password = (
                    part and unquote(part) for part in (parts.username, parts.password)
                )
                port = parts.port or ports[parts.scheme]
                return cls(checked, parts.scheme, parts.hostname, port, user, password)
        raise TopologyError(
            f"{owner} takes a URL like {example}, or with {others[0][0]}://, and with no path or "
            "query."
        )


def checked_tls(tls: MakeContext | None) -> MakeContext | None:
    if tls is not None and not (callable(tls) and checks.takes(tls, 0)):
        raise TopologyError(
            "tls must be a function that returns an SSLContext, since a context cannot be pickled. "
            "For example, tls=lambda: ssl.create_default_context(cafile='ca.pem')."
        )
    return tls


def untrusted(server: str, error: ssl.SSLError) -> ConnectionError:
    return ConnectionError(
        f"TLS with {server} has failed: {error}. Check the port, and give tls= a context that "
        "trusts the server's certificate."
    )


def is_lasting(error: BaseException) -> bool:
    """Whether TLS has failed by its setup, and not because the connection broke."""
    broken = ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError
    return isinstance(error, ssl.SSLError) and not isinstance(error, broken)
