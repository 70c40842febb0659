"""Fetches one stream's messages in order, through a consumer that is thrown away after use."""

import contextlib
import json
from typing import Any, NamedTuple

from ..common.outages import Unreachable
from .connection import NatsConnection, Session

BATCH, BATCH_BYTES = 1_000, 4 * 2**20
_INACTIVE = 60  # seconds, after which the server deletes a consumer that is not used
_NO_MORE = ("404", "408")


class Survey(NamedTuple):
    last: int  # the stream's last sequence number
    gone_until: int  # nothing is left from the place that was asked about up to here


class Puller:
    """The consumer takes no acknowledgements and has no filter, so that every gap shows."""

    def __init__(self, connection: NatsConnection, stream: str) -> None:
        self._connection, self._stream = connection, stream
        self._session: Session | None = None  # on which the consumer was made
        self._consumer = ""
        self._delivered = 0

    def restart(self) -> None:
        self._session = None

    async def pull(self, session: Session, after: int) -> list[Any]:
        """Returns the next messages. A new consumer begins with the one at `after` itself."""
        is_new = self._session is not session
        if is_new:
            await self._create(session, after)
        self._session = None
        messages: list[Any] = []
        try:
            is_sound = await self._fetch(session, messages)
        except TimeoutError:  # some servers ignore a request to a consumer that is gone
            if is_new and not messages:
                raise
            is_sound = False
        if is_sound:
            self._session = session
        elif not messages:
            if is_new:
                raise Unreachable(f"a new consumer of {self._stream!r} does not deliver")
            return await self.pull(session, after)
        return messages

    async def survey(self, session: Session, after: int) -> Survey:
        """Asks the stream itself, since a consumer is silent about messages that are gone."""
        from nats.js.errors import NotFoundError

        last = (await self._connection.stream_info(session, self._stream)).state.last_seq
        if last > after:
            try:
                await session.js.get_msg(self._stream, after + 1, subject=">", next=True)
            except NotFoundError:
                return Survey(last, last)
        return Survey(last, after)

    async def delete(self, session: Session) -> None:
        from nats.js.errors import NotFoundError

        if name := self._consumer:
            self._consumer = ""
            with contextlib.suppress(NotFoundError):
                await session.js.delete_consumer(self._stream, name)

    async def _create(self, session: Session, after: int) -> None:
        from nats.js import api

        await self._connection.stream_info(session, self._stream)  # for a clear error
        await self.delete(session)
        config = api.ConsumerConfig(
            description="Rainband",
            deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=max(after, 1),
            ack_policy=api.AckPolicy.NONE,
            inactive_threshold=_INACTIVE,
            mem_storage=True,
            num_replicas=1,
        )
        self._consumer = (await session.js.add_consumer(self._stream, config)).name
        self._delivered = 0

    async def _fetch(self, session: Session, messages: list[Any]) -> bool:
        """Adds the messages that are ready, and returns whether the consumer can be used again."""
        most = max(BATCH_BYTES, 2 * session.client.max_payload)
        request = json.dumps({"batch": BATCH, "max_bytes": most, "no_wait": True}).encode()
        subject, is_sound = f"$JS.API.CONSUMER.MSG.NEXT.{self._stream}.{self._consumer}", True

        def hear(message: Any, reply_to: str) -> bool:
            nonlocal is_sound
            if not message.reply:  # a status
                if message.subject != reply_to:
                    return False
                status = message.headers or {}
                is_full = "MaxBytes" in status.get("Description", "")
                is_sound = is_full or status.get("Status") in _NO_MORE
                return True
            about = message.metadata
            if about.consumer != self._consumer:
                return False
            self._delivered += 1
            if about.sequence.consumer != self._delivered:  # one was lost on its way
                is_sound = False
                return True
            messages.append(message)
            return len(messages) == BATCH

        await session.exchange(lambda to: session.client.publish(subject, request, to), hear)
        return is_sound
