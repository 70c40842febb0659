import contextlib
import re

import pytest
from databases import Postgres, Sqlite, postgres_program
from kafka_broker import running_broker
from message_brokers import Mosquitto, Nats, program
from registries import Apicurio, MockRegistry

from rainband.topology.connectors.files.following import shares


@pytest.fixture(autouse=True)
def same_owners_in_any_folder(tmp_path_factory, monkeypatch):
    """Leaves the temporary folder out of the hash that gives a followed file its task.

    That folder differs from run to run, and so would each task's share of the files.
    """
    folder = re.compile(re.escape(str(tmp_path_factory.getbasetemp())) + "/[^/]*")
    by_name = shares._by_name
    monkeypatch.setattr(shares, "_by_name", lambda log: by_name(folder.sub("", log)))


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One Kafka broker for all tests. A test that kills or freezes a broker must start its own."""
    with running_broker(tmp_path_factory.mktemp("kafka")) as started:
        yield started


@pytest.fixture(scope="session")
def apicurio(tmp_path_factory):
    with Apicurio(tmp_path_factory.mktemp("apicurio")) as started:
        yield started


@pytest.fixture
def mock_registry():
    with MockRegistry() as started:
        yield started


@pytest.fixture(params=["mock_registry", pytest.param("apicurio", marks=pytest.mark.long)])
def registry(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def nats_server(tmp_path_factory, require):
    require(program("nats-server"))
    with Nats(tmp_path_factory.mktemp("nats")) as started:
        yield started


@pytest.fixture(scope="module")
def mosquitto(tmp_path_factory, require):
    require(program("mosquitto"))
    with Mosquitto(tmp_path_factory.mktemp("mosquitto")) as started:
        yield started


@pytest.fixture(scope="module")
def servers():
    with contextlib.ExitStack() as stack:
        yield stack, []


@pytest.fixture
def postgres(servers, require):
    """One server for the module, emptied for each test."""
    require(postgres_program("postgres"), postgres_program("initdb"))
    stack, started = servers
    started += [] if started else [stack.enter_context(Postgres())]
    (server,) = started
    if server.process.poll() is not None:
        server.start()
    server.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return server


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path / "out.db")


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    return request.getfixturevalue(request.param)
