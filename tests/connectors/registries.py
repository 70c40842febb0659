"""Schema registries on loopback: a small one in this process, and Apicurio's."""

import base64
import json
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import avro.compatibility
import avro.schema
import pytest
import requests
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from ports import free_ports
from servers import Server

LOGIN = "ann:open/sesame"


def record(name="Order", **fields):
    """A record's schema. A pair is a type and its default."""
    pairs = {f: t if isinstance(t, tuple) else (t,) for f, t in fields.items()}
    found = [
        {"name": f} | dict(zip(("type", "default"), t, strict=False)) for f, t in pairs.items()
    ]
    return {"type": "record", "name": name, "fields": found}


class ConfluentClients:
    """What a test does to the registry at `url`, all with Confluent's own code."""

    def client(self):
        return SchemaRegistryClient({"url": self.url})

    def encoder(self, topic, schema, part=MessageField.VALUE):
        schema = schema if isinstance(schema, Schema) else json.dumps(schema)
        serializer = AvroSerializer(self.client(), schema)
        return lambda value: serializer(value, SerializationContext(topic, part))

    def decoder(self, topic, part=MessageField.VALUE):
        deserializer = AvroDeserializer(self.client())
        return lambda data: deserializer(data, SerializationContext(topic, part))

    def schemas(self, subject):
        client = self.client()
        versions = [client.get_version(subject, n) for n in client.get_versions(subject)]
        return [json.loads(version.schema.schema_str) for version in versions]


class MockRegistry(ConfluentClients):
    """It wants a login, and backward compatibility. While `status` is set, it answers with that."""

    def __init__(self):
        self.stored, self.subjects, self.status, self.refused = [], {}, None, 0
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        self.url = f"http://ann:open%2Fsesame@127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def kill(self):
        self.status = 503

    def start(self):
        self.status = None

    def answer(self, path, body):
        match path:
            case ["schemas", "types"]:
                return 200, ["AVRO"]
            case ["schemas", "ids", id] if 0 < int(id) <= len(self.stored):
                return 200, self.stored[int(id) - 1]
            case ["subjects", subject, "versions"] if body:
                return self._register(self.subjects.setdefault(subject, []), body)
            case ["subjects", subject, "versions"] if subject in self.subjects:
                return 200, [n + 1 for n in range(len(self.subjects[subject]))]
            case ["subjects", subject, "versions", version] if subject in self.subjects:
                count = len(self.subjects[subject])
                return self._version(subject, count if version == "latest" else int(version))
            case ["subjects", subject] if self._id(body) in self.subjects.get(subject, ()):
                return self._version(subject, self.subjects[subject].index(self._id(body)) + 1)
            case ["subjects", *_] | ["schemas", "ids", _]:
                return 404, {"error_code": 40403, "message": "Not found"}
        return 404, {"error_code": 404, "message": "No such path"}

    def _id(self, body):
        ids = (n + 1 for n, one in enumerate(self.stored) if one["schema"] == body["schema"])
        return next(ids, None)

    def _register(self, ids, body):
        if self._id(body) not in ids:
            if ids and not _reads(body["schema"], self.stored[ids[-1] - 1]["schema"]):
                return 409, {"error_code": 409, "message": "The schema is incompatible"}
            self.stored += [] if self._id(body) else [body]
            ids.append(self._id(body))
        return 200, {"id": self._id(body)}

    def _version(self, subject, version):
        id = self.subjects[subject][version - 1]
        return 200, self.stored[id - 1] | {"subject": subject, "version": version, "id": id}


def _reads(new, old):
    """Asks Apache's own library."""
    checker = avro.compatibility.ReaderWriterCompatibilityChecker()
    found = checker.get_compatibility(avro.schema.parse(new), avro.schema.parse(old))
    return found.compatibility is avro.compatibility.SchemaCompatibilityType.compatible


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, size = self.server.registry, int(self.headers.get("Content-Length", 0))
        body = json.loads(self.rfile.read(size)) if size else None
        if registry.status:
            registry.refused += 1
            status, answer = registry.status, {}
        elif self.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            status, answer = 401, {"error_code": 401, "message": "Unauthorized"}
        else:
            path = [unquote(part) for part in urlsplit(self.path).path.split("/")[1:]]
            status, answer = registry.answer(path, body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


def java_files(name):
    """The folder that a script has installed. Skips a test that lacks it, except in CI."""
    folder = Path(sys.prefix, "servers", name)
    if not shutil.which("java") or not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs scripts/servers/{name}")
    return folder


class Apicurio(ConfluentClients, Server):
    def __init__(self, folder):
        (jar,), (port,) = java_files("apicurio").glob("*-runner.jar"), free_ports(1)
        command = ["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        command += ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
        command += ["-Dregistry.rules.global.compatibility=BACKWARD", "-jar", str(jar)]
        super().__init__(command, port, folder)
        self.url = f"http://127.0.0.1:{port}/apis/ccompat/v6"

    def is_ready(self):
        return super().is_ready() and requests.get(f"{self.url}/subjects", timeout=60).ok
