"""Feeds a task's receiving side with frames: raw, damaged, and signed with random headers.

Only a frame with a good signature may be delivered, and nothing may raise.
"""

import sys

import atheris
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

with atheris.instrument_imports(include=["rainband.actors.wire"]):
    from rainband.actors.wire.assignment import Assignment
    from rainband.actors.wire.frames import Frame, Kind, RunKey, Signer
    from rainband.actors.wire.links import Links

KEY = RunKey(b"this run", b"secret")
SIGNER = Signer(KEY)
GOOD = SIGNER.sign(Frame(Kind.TUPLES, 1, 0, 1, 1, 0, b"payload"))
HEADER = len(GOOD) - 16 - len(b"payload")


def one_input(data):
    source, delivered = atheris.FuzzedDataProvider(data), []
    links = Links(0, 1, SIGNER, lambda *frame: delivered.append(frame), lambda link: None)
    links.refresh(Assignment(1, {}, {0: 1, 1: 1}), [1], 0)
    while source.remaining_bytes():
        how = source.ConsumeIntInRange(0, 4)
        at = source.ConsumeIntInRange(0, len(GOOD))
        noise = source.ConsumeBytes(source.ConsumeIntInRange(0, 100))
        spliced = GOOD[:at] + noise + GOOD[at + len(noise) :]
        if how == 4:
            payload, header = spliced[: -HEADER - 16], spliced[-HEADER - 16 : -16]
            signature = AESGCM(KEY.derive("frames")).encrypt(header, b"", payload)
            links.receive(payload + header + signature, 0)
        elif (message := [noise, GOOD[:at] + noise, spliced, KEY.run + noise][how]) != GOOD:
            before = len(delivered), links.dropped + 1
            links.receive(message, 0)
            assert (len(delivered), links.dropped) == before
    links.refresh(Assignment(2, {}, {0: 1, 1: 2}), [1], 0)


atheris.Setup(sys.argv, one_input)
atheris.Fuzz()
