"""Three real Kafka brokers on loopback, each with a listener for SASL over TLS."""

import contextlib
import datetime
import ipaddress

from confluent_kafka import KafkaException
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from kafka_broker import PASSWORD, START, Clients, formatting
from parts import until
from ports import free_ports
from servers import Server

PROPERTIES = """
node.id={id}
controller.quorum.voters={voters}
listeners=PLAINTEXT://127.0.0.1:{0},LOGIN://127.0.0.1:{1},CONTROLLER://127.0.0.1:{2}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,LOGIN:SASL_SSL,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN
ssl.keystore.type=PEM
ssl.keystore.location=../identity.pem
default.replication.factor=3
min.insync.replicas=2
offsets.topic.num.partitions=3
transaction.state.log.num.partitions=3
broker.session.timeout.ms=4000
"""


def identity():
    """A key, and a certificate for 127.0.0.1 that it has signed itself, as PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=broker"), datetime.timedelta(1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return secret.decode(), certificate.public_bytes(Encoding.PEM).decode()


class Node(Server):
    def is_ready(self):
        return True  # no broker listens until two have started


class Cluster(Clients):
    """A test's own clients use `address`. Connectors use `login_address`, with `login`."""

    def __init__(self, folder):
        key, certificate = identity()
        (folder / "identity.pem").write_text(key + certificate)
        self.login = {"security.protocol": "SASL_SSL", "ssl.ca.pem": certificate}
        self.login |= {"sasl.mechanism": "PLAIN", "sasl.username": "ann", "sasl.password": PASSWORD}
        ports = {id: free_ports(3) for id in (1, 2, 3)}
        self.address = ",".join(f"127.0.0.1:{own[0]}" for own in ports.values())
        self.login_address = ",".join(f"127.0.0.1:{own[1]}" for own in ports.values())
        voters = ",".join(f"{id}@127.0.0.1:{own[2]}" for id, own in ports.items())
        self.nodes, formats = {}, []
        for id, own in ports.items():
            (home := folder / str(id)).mkdir()
            formats.append(formatting(home, PROPERTIES.format(*own, id=id, voters=voters)))
            self.nodes[id] = Node(START, own[0], home)
        assert [process.wait() for process in formats] == [0, 0, 0]

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for node in self.nodes.values():
                stack.enter_context(node)
            self.connect()
            self.await_health()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.admin = self.producer = None
        self._stack.close()

    def leader(self, topic, partition):
        def find():
            found = self._metadata()
            described = found and found.topics.get(topic)
            return described and self.nodes.get(described.partitions[partition].leader)

        return until(find)

    def await_health(self):
        """Waits until all the brokers have all the records, so that one can be spared."""

        def is_healthy():
            found = self._metadata()
            return (
                found
                and len(found.brokers) == 3
                and all(Server.is_ready(node) for node in self.nodes.values())
                and all(
                    len(partition.isrs) == 3
                    for topic in found.topics.values()
                    for partition in topic.partitions.values()
                )
            )

        until(is_healthy, 120)

    def _metadata(self):
        with contextlib.suppress(KafkaException):
            return self.admin.list_topics(timeout=2)
