"""`Avro`, which a user gives as a Kafka connector's `format`."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.extras import require

from ...common.urls import Url, is_http, scrubbed
from ..settings import without_secrets
from .schemas import parsed

_EXAMPLE = "https://user:password@registry:8081"
_LOGIN = "basic.auth.user.info"
_DEFAULTS = {"timeout": 5, "max.retries": 0}  # the connector retries, and reports the outage


class Avro:
    """Avro in Confluent's wire format, as the `format` or `key_format` of a Kafka connector.

    A spout decodes each record by the schema that it was written with. A registry that is down is
    waited for.

    Args:
        registry_url: the URL of a registry with Confluent's API, which may have a user and a
            password. Separate several with commas.
        schema: an Avro schema, as JSON text or already parsed. A spout resolves each record to it,
            and a sink writes by it. Without one, a sink uses the subject's latest schema, and
            extends that, or makes one, from the stream's types and values.
        subject: the subject that a sink uses. By default, `TOPIC-value` or `TOPIC-key`.
        register: whether a sink may add a schema to the registry.
        config: the settings of confluent-kafka's `SchemaRegistryClient`, such as those for TLS
            or OAuth.
    """

    def __init__(
        self,
        registry_url: str,
        schema: str | Mapping[str, Any] | list[Any] | None = None,
        *,
        subject: str | None = None,
        register: bool = True,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        require("confluent_kafka", "avro", "Avro")
        require("fastavro", "avro", "Avro")
        texts = registry_url.split(",") if isinstance(registry_url, str) else [""]
        if not all(is_http(text.strip()) for text in texts):
            raise TopologyError(f"Avro takes the URL of a schema registry, like {_EXAMPLE}.")
        if not isinstance(config or {}, Mapping) or "url" in (config or {}):
            raise TopologyError("config must be a dict of the registry client's other settings.")
        self._urls = [Url.parse(text.strip(), _EXAMPLE) for text in texts]
        self._shown = ",".join(url.shown for url in self._urls)
        # The login is kept out of the URL, because the HTTP library logs that.
        self._config: dict[str, Any] = {**_DEFAULTS, **(config or {}), "url": self._shown}
        if (first := urlsplit(self._urls[0].whole)).username:
            login = f"{unquote(first.username)}:{unquote(first.password or '')}"
            self._config.setdefault(_LOGIN, login)
        self._schema = None if schema is None else _checked(schema)
        self._subject = None if subject is None else checks.name("a subject", subject)
        self._registers = register

    def __repr__(self) -> str:
        return f"Avro({self._shown!r})"

    def _scrub(self, error: BaseException) -> str:
        secrets = self._config | {"password": str(self._config.get(_LOGIN, "")).partition(":")[2]}
        return without_secrets(scrubbed(error, [url.whole for url in self._urls]), secrets)


def _checked(schema: Any) -> Any:
    try:
        if isinstance(schema, str) and not schema.isalpha():  # "string" needs no quotes
            schema = json.loads(schema)
        schema = json.loads(json.dumps(schema))
        parsed(schema)
    except Exception as error:
        raise TopologyError(
            f"schema is no Avro schema: {type(error).__name__}: {error}. Give its JSON text, or "
            "a dict."
        ) from None
    return schema
