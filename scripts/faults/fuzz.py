"""Feeds a task's receiving side with frames: raw, damaged, and signed with random headers.

Only a frame with a good signature and sound parts may be delivered, and nothing may raise.
"""

import sys
from functools import partial
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path

import atheris
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from rainband.actors.wire import links, signing
from rainband.actors.wire.assignment import Assignment
from rainband.actors.wire.frames import Kind, RunKey


def interpreted(name):
    """Loads a compiled module's source, whose branches atheris can see."""
    path = str(Path(__file__).parents[2] / "actors" / "wire" / f"{name}.py")
    name = f"rainband.actors.wire.{name}"
    module = module_from_spec(spec_from_loader(name, SourceFileLoader(name, path)))
    code = compile(Path(path).read_text(), path, "exec")
    exec(atheris.patch_code(code, trace_dataflow=True), vars(module))
    return module


# Each input goes to the compiled modules, and to their sources, which guide the search.
VERSIONS = [(signing, links), (interpreted("signing"), interpreted("links"))]
KEY = RunKey(b"this run", b"secret")
PARTS = [b"one", b"two"]
GOOD = signing.Signer(KEY).sign(signing.Frame(Kind.TUPLES, 1, 0, 1, 1, 0, b"payload", PARTS))
HEADER = len(GOOD) - 16 * (1 + len(PARTS)) - len(b"payload")


def one_input(data):
    for signs, receives in VERSIONS:
        feed(signs.Signer(KEY), receives.Links, atheris.FuzzedDataProvider(data))


def feed(signer, kind, source):
    delivered = []
    links = kind(0, 1, signer, delivered.append, lambda link: None)
    links.refresh(Assignment(1, {}, {0: 1, 1: 1}), [1], 0)
    while source.remaining_bytes():
        how = source.ConsumeIntInRange(0, 4)
        at = source.ConsumeIntInRange(0, len(GOOD))
        noise = source.ConsumeBytes(source.ConsumeIntInRange(0, 100))
        spliced = GOOD[:at] + noise + GOOD[at + len(noise) :]
        parts = [[*PARTS, noise][source.ConsumeIntInRange(0, 2)] for _ in range(len(noise) % 4)]
        next_part = partial(next, iter(parts), None)
        if how == 4:
            payload, header = spliced[: -HEADER - 16], spliced[-HEADER - 16 : -16]
            signature = AESGCM(KEY.derive("frames")).encrypt(header, b"", payload)
            links.receive(payload + header + signature, next_part, 0)
            continue
        message = [noise, GOOD[:at] + noise, spliced, KEY.run + noise][how]
        if message != GOOD or parts[:2] != PARTS:
            before = len(delivered), links.dropped + 1
            links.receive(message, next_part, 0)
            assert (len(delivered), links.dropped) == before
    links.refresh(Assignment(2, {}, {0: 1, 1: 2}), [1], 0)


atheris.Setup(sys.argv, one_input)
atheris.Fuzz()
