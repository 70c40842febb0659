"""What callers make of Ray's errors."""

from unittest import mock

import pytest
import ray
from ray.exceptions import ActorDiedError, ActorUnavailableError, AuthenticationError

from rainband.actors.cluster.base import remote
from rainband.actors.cluster.base.mail import CoordinatorGone
from rainband.actors.cluster.connection import session

AWAY = ActorUnavailableError("the connection was reset", None)


def call(monkeypatch, method, *replies):
    monkeypatch.setattr(ray, "is_initialized", lambda: True)
    monkeypatch.setattr(ray, "get", mock.Mock(side_effect=replies))
    monkeypatch.setattr(remote, "RETRY", 0)
    return remote.RayCoordinator(mock.Mock()).call(method)


def test_a_harmless_call_is_made_again_after_a_broken_connection(monkeypatch):
    assert call(monkeypatch, "stop", AWAY, AWAY, "drained") == "drained"


def test_another_is_not_repeated_and_the_topology_is_not_taken_for_dead(monkeypatch):
    with pytest.raises(ConnectionError, match="may or may not"):
        call(monkeypatch, "ask", AWAY, "0.1.0")


@pytest.mark.parametrize("method", ["status", "ask", "hear"])
def test_a_death_that_first_looks_like_a_broken_connection(monkeypatch, method):
    with pytest.raises(CoordinatorGone):
        call(monkeypatch, method, AWAY, ActorDiedError())


def test_a_refused_token_is_not_taken_for_a_missing_cluster(monkeypatch):
    monkeypatch.setattr(ray, "init", mock.Mock(side_effect=AuthenticationError("wrong token")))
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    with pytest.raises(ConnectionError, match="needs the cluster's token"):
        session._join("auto", quiet=True)
