"""Real NATS and MQTT servers on loopback, and plain clients of them."""

import asyncio
import contextlib
import getpass
import shutil
import socket
import ssl
import subprocess
import uuid

import nats
from databases import ESCAPED, PASSWORD
from nats.js.api import AckPolicy, ConsumerConfig
from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from ports import free_ports
from servers import Server
from suites import to_json


def program(name):
    """Debian puts these servers where only root's PATH finds them."""
    return shutil.which(name) or f"/usr/sbin/{name}"


def certify(folder):
    """Makes `cert.pem` and `key.pem`, and returns a function for `tls=` that trusts them."""
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-keyout", "key.pem", "-out", "cert.pem", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return lambda: ssl.create_default_context(cafile=folder / "cert.pem")


def as_bytes(value):
    return value if isinstance(value, bytes) else to_json(value)


class Nats(Server):
    def __init__(self, folder, settings="jetstream { store_dir: data }"):
        (port,) = free_ports(1)
        (folder / "nats.conf").write_text(f"""
            listen: "127.0.0.1:{port}"
            authorization {{ users: [
                {{ user: ann, password: "{PASSWORD}" }}
                {{ user: guest, password: sesame, permissions: {{ publish: other }} }}
            ] }}
            {settings}
        """)
        super().__init__([program("nats-server"), "-c", "nats.conf"], port, folder)
        self.url = f"nats://ann:{ESCAPED}@127.0.0.1:{port}"
        self.tls = None

    def use(self, action):
        """Calls an async function with a JetStream context."""

        async def connected():
            options = {"user": "ann", "password": PASSWORD, "tls": self.tls and self.tls()}
            client = await nats.connect(f"nats://127.0.0.1:{self.port}", **options)
            try:
                return await action(client.jetstream(timeout=60))
            finally:
                await client.close()

        return asyncio.run(connected())

    def stream(self, name, **settings):
        self.use(lambda js: js.add_stream(name=name, subjects=[f"{name}.>"], **settings))

    def change(self, name, **settings):
        async def update(js):
            await js.update_stream((await js.stream_info(name)).config, **settings)

        self.use(update)

    def publish(self, messages, **options):
        """Takes subjects and values. What is not bytes goes as JSON."""

        async def publish(js):
            for subject, value in messages:
                await js.publish(subject, as_bytes(value), **options)

        self.use(publish)

    def send(self, stream, numbers, subject="a"):
        self.publish((f"{stream}.{subject}", {"n": n}) for n in numbers)

    def read(self, stream):
        async def read(js):
            count = (await js.stream_info(stream)).state.messages
            config = ConsumerConfig(ack_policy=AckPolicy.NONE)
            subscription = await js.subscribe(f"{stream}.>", stream=stream, config=config)
            return [await subscription.next_msg(60) for _ in range(count)]

        return self.use(read)


class Mosquitto(Server):
    def __init__(self, folder, settings=""):
        (port,) = free_ports(1)
        (folder / "users").write_text(f"ann:{PASSWORD}\nguest:sesame\n")
        subprocess.run(["mosquitto_passwd", "-U", "users"], cwd=folder, check=True)
        (folder / "rights").write_text("user ann\ntopic #\nuser guest\ntopic other\n")
        lines = [f"listener {port} 127.0.0.1", f"user {getpass.getuser()}", "set_tcp_nodelay true"]
        lines += ["password_file users", "acl_file rights", "persistence true"]
        lines += ["max_queued_messages 1000000", settings]
        (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        super().__init__([program("mosquitto"), "-c", "mosquitto.conf"], port, folder)
        self.url = f"mqtt://ann:{ESCAPED}@127.0.0.1:{port}"
        self.tls = None

    def kill(self):
        """Mosquitto writes its sessions to disk only now and then, and when it is shut down."""
        if self.process:
            self.process.terminate()
            self.process.wait()

    @contextlib.contextmanager
    def client(self, session="", hear=None):
        client = Client(CallbackAPIVersion.VERSION2, session, protocol=MQTTv5)
        client.username_pw_set("ann", PASSWORD)
        if self.tls:
            client.tls_set_context(self.tls())
        client.on_message = hear and (lambda _, __, message: hear(message))
        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval = 3600 if session else 0
        client.connect("127.0.0.1", self.port, clean_start=not session, properties=properties)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        drive(client, client.is_connected)
        yield client
        client.disconnect()

    def publish(self, messages, qos=1, **options):
        """Takes topics and values. What is not bytes goes as JSON."""
        with self.client() as client:
            for topic, value in messages:
                drive(client, client.publish(topic, as_bytes(value), qos, **options).is_published)

    def send(self, topic, numbers):
        self.publish((topic, {"n": n}) for n in numbers)

    def listen(self, name):
        """Starts a session that gathers the messages of `name/#`, for `read`."""
        with self.client(f"reader-{name}") as client:
            answers = []
            client.on_subscribe = lambda *answer: answers.append(answer)
            client.subscribe(f"{name}/#", qos=1)
            drive(client, lambda: answers)

    def read(self, name):
        """Reads up to a marker of its own, since an earlier call's may be sent again."""
        messages, last = [], f"{name}/the end/{uuid.uuid4()}"
        self.publish([(last, b"")])
        with self.client(f"reader-{name}", messages.append) as client:
            drive(client, lambda: messages and messages[-1].topic == last)
        return [message for message in messages if "/the end/" not in message.topic]


def drive(client, condition):
    while not condition():
        assert client.loop(1) == 0
