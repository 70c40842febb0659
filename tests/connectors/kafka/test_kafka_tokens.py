"""The Kafka connectors, logged in to a real broker with OAuth tokens whose issuer has trouble."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from kafka_parts import advance, reading, take
from parts import numbers
from ports import free_ports

from rainband.actors import Simulation, simulate
from rainband.topology import TopologyFailed
from rainband.topology.connectors.kafka import KafkaSink, KafkaSpout

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("kafka")]

OAUTH = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER"}


def token(lifetime):
    """An unsigned JSON Web Token."""
    parts = {"alg": "none"}, {"sub": "ann", "exp": int(time.time() + lifetime)}
    encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts]
    return b".".join([*encoded, b""]).decode()


class Issuer:
    """An `oauth_cb`. Its state is on the class, since each task has a copy of the instance."""

    state, failures = "up", 0

    def __call__(self, _config):
        if self.state == "down":
            Issuer.failures += 1
            raise ConnectionError("the issuer is down")
        # The client is told of a short life, so that it soon asks again.
        return token(-60 if self.state == "stale" else 600), time.time() + 1


@pytest.fixture
def config(monkeypatch):
    monkeypatch.setattr(Issuer, "state", "up")
    monkeypatch.setattr(Issuer, "failures", 0)
    return OAUTH | {"oauth_cb": Issuer()}


@pytest.mark.long
def test_a_failed_refresh_is_only_a_warning(broker, config, caplog):
    topic = broker.topic()
    topology, stream = reading(KafkaSpout(broker.login_address, topic, config=config))
    with Simulation(topology, collect=[stream]) as sim:
        broker.send(topic, [1])
        assert take(sim, stream, 1) == [(1,)]
        Issuer.state = "down"
        advance(sim, lambda: "Failed to acquire SASL OAUTHBEARER token" in caplog.text)
        broker.send(topic, [2])
        assert take(sim, stream, 1) == [(2,)]


def test_a_token_that_is_refused_at_the_start_is_an_error(broker, config):
    Issuer.state = "stale"
    topology, _ = reading(KafkaSpout(broker.login_address, broker.topic(), config=config))
    with pytest.raises(
        TopologyFailed, match=r"refuses the login: .*invalid_token.*Check the token"
    ):
        simulate(topology)


@pytest.mark.long
@pytest.mark.parametrize(("state", "said"), [("stale", "invalid_token"), ("down", "oauth_cb fail")])
def test_a_task_that_restarts_without_a_good_token_waits_for_one(broker, config, state, said):
    topic = broker.topic()
    spout = KafkaSpout(broker.login_address, topic, config=config)
    topology, stream = reading(spout, guarantee="exactly_once")
    problems = []

    def recover(_spout, problem):
        problems.append(problem)
        Issuer.state = "up"

    with Simulation(topology, collect=[stream]) as sim, pytest.MonkeyPatch.context() as patch:
        broker.send(topic, [1])
        assert take(sim, stream, 1) == [(1,)]
        patch.setattr(KafkaSpout, "set_problem", recover)
        Issuer.state = state
        sim.crash("in")
        broker.send(topic, [2])
        assert take(sim, stream, 1) == [(2,)]
    assert said in problems[0] and problems[-1] is None


class Refusing(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(401)
        self.end_headers()
        self.wfile.write(b'{"error": "invalid_client"}')

    def log_message(self, *_):
        pass


def test_a_wrong_client_secret_is_named_but_never_shown(broker, caplog):
    (port,) = free_ports(1)
    oidc = {"method": "oidc", "client.id": "ann", "client.secret": "hunter2"}
    oidc["token.endpoint.url"] = f"http://127.0.0.1:{port}/token"
    config = OAUTH | {f"sasl.oauthbearer.{name}": value for name, value in oidc.items()}
    sink = KafkaSink(broker.login_address, broker.topic(), config=config, connect_timeout=0)
    topology, source = numbers(1)
    topology.bolt("out", sink, inputs=source)
    with ThreadingHTTPServer(("127.0.0.1", port), Refusing) as issuer:
        threading.Thread(target=issuer.serve_forever, args=[0.02], daemon=True).start()
        with pytest.raises(TopologyFailed, match=r"Failed to acquire.*invalid_client") as failure:
            simulate(topology)
        issuer.shutdown()
    assert "hunter2" not in f"{failure.value}{caplog.text}"
