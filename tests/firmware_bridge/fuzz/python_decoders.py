"""Fuzz the Python decoders: python -m tests.firmware_bridge.fuzz.python_decoders CORPUS [FLAG...]

With only CORPUS, write the seed inputs there, for this fuzzer and the C one, and exit.
"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["upcall_bridge", "tests"]):
    from tests.firmware_bridge.fuzz.invariants import check_decoders
    from tests.support.messages import VECTORS
    from upcall_bridge.wire import frames, messages, nmea


def generate_seed_inputs():
    for payload in map(messages.encode_message, VECTORS):
        yield payload[:-2]
        yield b"\x12\x00\x01" + payload
        yield frames.encode_frame(frames.Frame(frames.FrameType.MESSAGE, 1, payload))
        yield payload.hex().encode()
        yield b"Direction,Payload\nMO," + payload.hex().encode()
        yield b"".join(nmea.encode_sentences(payload))
    yield b"\x14\x00\x00" + bytes(range(16))
    yield bytes.fromhex("c13fa9c2000000000013 1f40") + b"upcall"


if __name__ == "__main__":
    if len(sys.argv) > 2:
        atheris.Setup(sys.argv, check_decoders)
        atheris.Fuzz()
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(generate_seed_inputs()):
        (corpus / f"start-{number}").write_bytes(data)
