"""Talks to a schema registry, and tells an outage from a refusal and from a bad record."""

import json
from collections.abc import Callable
from typing import Any

from rainband.topology.components.base import Component
from rainband.topology.core.extras import install_command

from ...common.background import interruptibly
from ...common.outages import Outage, Unreachable
from .format import Avro
from .schemas import Version, parsed

_LOGIN = "Check the user and password in its URL, or the settings in Avro's config."
_NOT_FOUND = range(40400, 40500)  # the registry's own codes, unlike a proxy's 404


class RegistryRefusal(BaseException):
    """The registry refuses the connector's setup.

    This is not an `Exception`, because no record is at fault and none must go to `errors`.
    """


class RegistryDown(Unreachable):
    def __init__(self, registry: "Registry", text: str) -> None:
        super().__init__(text)
        self.outage = registry.outage


class SchemaRefused(ValueError):
    """The registry will not take a schema."""


class Registry:
    """A task's client. Each call raises `RegistryDown` while the registry is down."""

    def __init__(self, component: Component, avro: Avro, connect_timeout: float) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient
        except ImportError as error:
            cure = install_command("avro")
            raise ImportError(f"Avro lacks a package: {error}. Run: {cure}") from None
        self.name = f"The schema registry at {avro._shown}"
        self.outage = Outage(component, self.name, connect_timeout)
        self._component, self._scrub = component, avro._scrub
        try:
            self._client: Any = SchemaRegistryClient(avro._config)
        except (OSError, TypeError, ValueError) as error:
            text = self._scrub(error)
            raise ValueError(f"The registry's client cannot start: {text}. Check config.") from None

    def await_answer(self) -> None:
        self.outage.persist(lambda: self._call(self._check))

    def close(self) -> None:
        self._client.__exit__()

    def by_id(self, id: int) -> Version:
        stored = self._call(self._client.get_schema, id)
        if stored is None:
            raise LookupError(f"the schema registry has no schema {id}")
        return self._version(id, stored)

    def latest(self, subject: str) -> Version | None:
        self._client.clear_latest_caches()
        found = self._call(self._client.get_latest_version, subject)
        return None if found is None else self._version(found.schema_id, found.schema)

    def register(self, subject: str, schema: Any) -> Version:
        id = self._call(self._client.register_schema, subject, _stored(schema))
        if id is None:
            raise SchemaRefused(f"{self.name} cannot add a schema to {subject!r}")
        return Version(id, *parsed(schema))

    def find(self, subject: str, schema: Any) -> Version | None:
        found = self._call(self._client.lookup_schema, subject, _stored(schema))
        return None if found is None else Version(found.schema_id, *parsed(schema))

    def _check(self) -> None:
        """Asks what any registry knows, or a wrong path would make each schema look unknown."""
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        try:
            self._client.get_schema_types()
        except json.JSONDecodeError:
            raise _NoRegistry from None
        except SchemaRegistryError as error:
            if error.http_status_code in (301, 302, 307, 308, 400, 404, 405):
                raise _NoRegistry from None
            if error.http_status_code != 403:  # a user may have rights to some subjects only
                raise

    def _version(self, id: int, stored: Any) -> Version:
        if stored.schema_type not in (None, "AVRO"):
            raise ValueError(f"schema {id} is {stored.schema_type}, and not Avro")
        return Version(id, *parsed(json.loads(stored.schema_str), self._referenced(stored, {})))

    def _referenced(self, stored: Any, found: dict[tuple[str, int], Any]) -> list[Any]:
        """Returns the schemas that one refers to, each after those that it needs."""
        for reference in stored.references or ():
            if (key := (reference.subject, reference.version)) not in found:
                other = self._call(self._client.get_version, *key, True)
                if other is None:
                    raise LookupError(f"the registry lacks version {key[1]} of {key[0]!r}")
                self._referenced(other.schema, found)
                found[key] = json.loads(other.schema.schema_str)
        return list(found.values())

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Returns None for what the registry does not have."""
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        try:
            result = interruptibly(self._component, function, *arguments)
        except _NoRegistry:
            if self._component.task.reopened:  # a proxy may answer for a registry that is down
                raise RegistryDown(self, "what answers is no schema registry") from None
            raise RegistryRefusal(
                f"{self.name} does not answer as a schema registry. Check the URL's scheme and "
                "path: Apicurio's ends in /apis/ccompat/v7 or the like."
            ) from None
        except SchemaRegistryError as error:
            status, text = error.http_status_code, self._scrub(error)[:500]
            if status in (401, 403):
                raise RegistryRefusal(f"{self.name} refuses this user: {text}. {_LOGIN}") from None
            if status not in (409, 422) and error.error_code not in _NOT_FOUND:
                raise RegistryDown(self, text) from None
            self.outage.answered()
            if status in (409, 422):
                raise SchemaRefused(f"{self.name} refuses the schema: {text}") from None
            return None
        except Exception as error:  # the HTTP library's, or that of an issuer of tokens
            raise RegistryDown(self, f"{type(error).__name__}: {self._scrub(error)}") from None
        self.outage.answered()
        return result


class _NoRegistry(Exception):
    pass


def _stored(schema: Any) -> Any:
    from confluent_kafka.schema_registry import Schema

    return Schema(json.dumps(schema), "AVRO")


class Registries:
    """The registries that a task's formats use."""

    def __init__(self, component: Component, connect_timeout: float) -> None:
        self._component, self._connect_timeout = component, connect_timeout
        self._opened: list[Registry] = []

    def connect(self, avro: Avro) -> Registry:
        self._opened.append(registry := Registry(self._component, avro, self._connect_timeout))
        registry.await_answer()
        return registry

    def is_due(self) -> bool:
        """Whether no registry is backing off. A spout must not wait for one in `next_tuple`."""
        return all(registry.outage.is_due() for registry in self._opened)

    def close(self) -> None:
        for registry in self._opened:
            registry.close()
