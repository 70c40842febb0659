"""Tells a store's passing troubles from its lasting refusals."""

import errno
import socket

_NETWORK_DOWN = (errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH)
# The classes that fsspec's libraries raise for a connection that failed or was cut. They are
# matched by name, so that none of those libraries has to be installed.
_CUT = {
    "aiohttp": {"ClientConnectionError", "ClientPayloadError"},
    "azure": {"ServiceRequestError", "ServiceResponseError"},
    "botocore": {"ConnectionError", "HTTPClientError", "IncompleteReadError"},
    "ftplib": {"error_temp"},
    "paramiko": {"NoValidConnectionsError"},
    "requests": {"ChunkedEncodingError", "ConnectionError", "Timeout"},
}


def is_passing(error: BaseException) -> bool:
    """Whether the same call to a store may succeed later, with nothing changed by the user.

    That is so for a connection that failed, a timeout, and a server that is busy or broken. A
    missing file, a refused key or an error of unknown kind is lasting. fsspec's file systems wrap
    their libraries' errors, so the errors that caused this one count too.
    """
    cause: BaseException | None = error
    while cause is not None:
        if (status := http_status(cause)) is not None:
            return status in (408, 429) or (status >= 500 and status != 501)
        if _is_cut(cause):
            return True
        cause = cause.__cause__
    return False


def http_status(error: BaseException) -> int | None:
    """Returns the status of the HTTP reply that an error stands for, if it stands for one."""
    reply = getattr(error, "response", None)
    if isinstance(reply, dict):  # botocore
        status = reply.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:  # aiohttp, Azure, gcsfs
        names = "status", "status_code", "code"
        status = next((getattr(error, name) for name in names if hasattr(error, name)), None)
    return status if isinstance(status, int) and 400 <= status < 600 else None


def _is_cut(error: BaseException) -> bool:
    if isinstance(error, (ConnectionError, TimeoutError, EOFError, socket.gaierror)):
        return True
    if isinstance(error, OSError) and error.errno in _NETWORK_DOWN:
        return True
    kinds = type(error).__mro__
    return any(kind.__name__ in _CUT.get(kind.__module__.partition(".")[0], ()) for kind in kinds)
