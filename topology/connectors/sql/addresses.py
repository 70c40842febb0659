"""Works out which database the `url` of a `SqlSink` names."""

import os
import re
from urllib.parse import unquote

from rainband.topology.core.errors import TopologyError
from rainband.topology.core.extras import require

from ..common.urls import Url, shown

_EXAMPLE = "postgresql://user:password@host:5432/database"
_POSTGRES = ("postgresql", "postgres", "postgresql+psycopg")
_AROUND_HOSTS = re.compile(r"([^/]*//(?:[^/?]*@)?)([^/?]*)(.*)", re.DOTALL)
_HOST = re.compile(r"\[?(.*?)\]?(?::(\d*))?")


def locate(url: object, *, shared: bool) -> Url | str:
    """Returns the URL of a PostgreSQL server, or the absolute path of a SQLite file."""
    text = os.fspath(url) if isinstance(url, os.PathLike) else url
    # Text that matches this is a mistyped address, not a path. It may hold a password.
    mistyped = r"(^|\s)(host|dbname|user|password)=|^(postgres\w*|sqlite):(?!//)|:[^/]*@"
    if not isinstance(text, str) or ("://" not in text and re.search(mistyped, text)):
        raise TopologyError(f"SqlSink takes the path of a SQLite file, or a URL like {_EXAMPLE}.")
    scheme, is_url, rest = text.partition("://")
    if is_url and scheme in _POSTGRES:
        require("sqlalchemy", "postgres", "SqlSink")
        require("psycopg", "postgres", "SqlSink")
        return _checked(text)
    if is_url and (scheme != "sqlite" or rest[:1] not in ("", "/") or "?" in rest):
        raise TopologyError(
            "SqlSink writes to SQLite and, with psycopg 3, to PostgreSQL. Give it a path, or a URL "
            f"like sqlite:///out.db or {_EXAMPLE}."
        )
    require("sqlalchemy", "sql", "SqlSink")
    return _file(rest[1:] if is_url else text, shared)


def postgres_url(url: object, user: str) -> Url:
    """Returns the URL of a PostgreSQL server, as libpq takes it."""
    scheme, is_url, rest = url.partition("://") if isinstance(url, str) else ("", "", "")
    if not is_url or scheme not in _POSTGRES:
        raise TopologyError(f"{user} takes a URL like {_EXAMPLE}.")
    return _checked(f"postgresql://{rest}")


def _checked(url: str) -> Url:
    before, hosts, after = _split(url)
    for host in hosts:
        Url.parse(before + host + after, _EXAMPLE)
    return Url(shown(url.partition("?")[0]), url)


def hosts_apart(url: str) -> tuple[str, dict[str, str]]:
    """Moves a libpq URL's hosts to the options `host` and `port`, if SQLAlchemy cannot read them.

    It reads neither a list of hosts nor the percent-encoded folder of a socket.
    """
    before, hosts, after = _split(url)
    if len(hosts) == 1 and "%" not in hosts[0]:
        return url, {}
    found = [match for host in hosts if (match := _HOST.fullmatch(host))]
    return before + after, {
        "host": ",".join(unquote(match[1]) for match in found),
        "port": ",".join(match[2] or "" for match in found),
    }


def _split(url: str) -> tuple[str, list[str], str]:
    _, before, hosts, after, _ = _AROUND_HOSTS.split(url)
    return before, hosts.split(","), after


def _file(path: str, shared: bool) -> str:
    if path in ("", ":memory:"):
        raise TopologyError("A database in memory would end with its task. Name a file.")
    path = os.path.abspath(os.path.expanduser(path))
    if os.path.isdir(path):
        raise TopologyError(f"{path} is a folder. Name a file in it, such as out.db.")
    if not shared and not os.path.isdir(os.path.dirname(path)):
        raise TopologyError(f"The folder of {path} does not exist. Create it, or check the path.")
    return path
