import pytest
from kafka_broker import running_broker


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One Kafka broker for all tests. A test that kills or freezes a broker must start its own."""
    with running_broker(tmp_path_factory.mktemp("kafka")) as started:
        yield started
