"""Checks the brokers' addresses, and the librdkafka settings that a user passes through."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rainband.topology.core.errors import TopologyError
from rainband.topology.core.extras import require
from rainband.topology.core.times import Duration, seconds

_ADDRESS = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?")
_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
_SECRET = re.compile(r"password|passphrase|secret|token$|key\.pem|jaas|oauthbearer\.config")
_NO_SUCH_SETTING = "rainband.end"
_OURS = {
    "bootstrap.servers": "the first argument names the brokers",
    "metadata.broker.list": "the first argument names the brokers",
    "error_cb": "Rainband shows the client's errors in the status",
    "logger": "the client logs to the task's own logger, at level DEBUG",
    "default.topic.config": "topic settings go straight into config",
    "allow.auto.create.topics": "a mistyped topic must be an error",
}
CONSUMER_REFUSED = {
    "group.id": "group= names the group",
    "group.protocol": "Rainband assigns the partitions, and joins no group",
    "enable.auto.commit": "it would publish the offsets of records that are not yet processed",
    "auto.commit.enable": "it would publish the offsets of records that are not yet processed",
    "auto.offset.reset": "it would silently skip or repeat records; see start= and skip_lost=",
    "enable.partition.eof": "the spout must know when a partition is caught up",
}
CONSUMER_FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
}
CONSUMER_DEFAULTS = {
    "isolation.level": "read_committed",
    "queued.max.messages.kbytes": 16 * 1024,
    "fetch.queue.backoff.ms": 10,  # the default of 1 s would starve a fast spout
    "fetch.wait.max.ms": 100,
    "session.timeout.ms": 3000,  # no group is joined, so this only limits a commit's wait
}


class ClientSettings:
    """A connector's checked addresses and config.

    `refused` maps each setting that the user must not give to the reason why.
    """

    def __init__(
        self,
        user: str,
        servers: str | Sequence[str],
        config: Mapping[str, Any] | None,
        refused: Mapping[str, str],
        connect_timeout: Duration,
    ) -> None:
        require("confluent_kafka", "kafka", user)
        self.servers = _servers(servers)
        self.connect_timeout = seconds("connect_timeout", connect_timeout, zero=True)
        config = {} if config is None else config
        if not isinstance(config, Mapping) or not all(isinstance(name, str) for name in config):
            raise TopologyError("config must be a dict, like {'security.protocol': 'SSL'}.")
        self.config = dict(config)
        for name in config:
            # librdkafka also accepts a topic setting with the prefix "topic.".
            if reason := (_OURS | dict(refused)).get(name.removeprefix("topic.")):
                raise TopologyError(f"{user} cannot take {name!r}: {reason}. Leave it out.")
        self._check_with_client()
        mechanism = config.get("sasl.mechanism") or config.get("sasl.mechanisms")
        self.uses_tokens = mechanism == "OAUTHBEARER"

    def scrub(self, text: str) -> str:
        """Hides the config's secrets in a message from the client, which may quote a setting."""
        return without_secrets(text, self.config)

    def _check_with_client(self) -> None:
        from confluent_kafka import KafkaException, Producer

        # librdkafka checks settings in order. So an unknown one at the end lets it check the
        # user's, and then stops it before it connects or opens any file.
        try:
            Producer(self.config | {_NO_SUCH_SETTING: ""})
        except (KafkaException, TypeError, ValueError) as error:
            text = error.args[0].str() if isinstance(error, KafkaException) else str(error)
            if _NO_SUCH_SETTING not in text:
                raise TopologyError(
                    f"The Kafka client refuses config: {self.scrub(text)}. It takes librdkafka's "
                    "names and values."
                ) from None


def without_secrets(text: str, config: Mapping[str, Any]) -> str:
    secrets = [str(v) for name, v in config.items() if v and _SECRET.search(name)]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def topic_name(topic: object) -> str:
    if not isinstance(topic, str) or not _TOPIC.fullmatch(topic):
        raise TopologyError(
            f"A topic's name has only letters, digits, '.', '_' and '-', unlike {topic!r}. A "
            "spout also takes a pattern, as re.compile(...)."
        )
    return str.__str__(topic)  # checkpoints store it, so it must not be an enum or other subclass


def _servers(servers: object) -> str:
    parts = servers.split(",") if isinstance(servers, str) else servers
    if isinstance(parts, list | tuple) and parts:
        addresses = [part.strip() if isinstance(part, str) else "" for part in parts]
        if all(_ADDRESS.fullmatch(address) for address in addresses):
            return ",".join(addresses)
    # The message does not quote the argument, which may be a URL with a password.
    raise TopologyError(
        "servers must be like 'host:9092' or 'one:9092,two:9092'. A protocol, user or password "
        "goes in config."
    )
