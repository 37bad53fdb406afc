"""Has profd take a snapshot when a request is too slow. It needs [Trigger slow-request]."""

import json
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

SOCKET = os.environ.get("PROFD_SOCKET", "/run/profd/control")


def report(text: str) -> None:
    """Never waits and never fails, whatever state profd is in."""
    call = {"method": "io.profd.Trigger", "oneway": True,
            "parameters": {"rule": "slow-request", "text": text[:200]}}
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.setblocking(False)
        connection.connect(SOCKET)
        connection.sendall(json.dumps(call).encode() + b"\0")


@contextmanager
def deadline(name: str, seconds: float) -> Iterator[None]:
    start = time.monotonic()
    try:
        yield
    finally:
        if (elapsed := time.monotonic() - start) > seconds:
            report(f"{name} took {elapsed:.2f} s")


if __name__ == "__main__":
    with deadline("GET /health", 5):
        pass
    with deadline("POST /checkout", 0.2):
        time.sleep(0.3)
