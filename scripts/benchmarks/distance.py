"""A proxy that makes a server on loopback answer as a cloud's object store does."""

import multiprocessing
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlparse

REQUEST_SECONDS, BYTES_PER_SECOND = 0.03, 90e6  # the second is for one connection, in each direction
_METHODS = (b"GET /", b"HEAD /", b"PUT /", b"POST /", b"DELETE /")


@contextmanager
def at_a_distance(endpoint: str) -> Iterator[str]:
    """The endpoint to use in its place."""
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        proxy = multiprocessing.get_context("spawn").Process(
            target=_serve, args=(listener, urlparse(endpoint).port)
        )
        proxy.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            proxy.kill()


def _serve(listener: socket.socket, port: int) -> None:
    while True:
        client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        for source, sink in ((client, server), (server, client)):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=_pass_on, args=(source, sink), daemon=True).start()


def _pass_on(source: socket.socket, sink: socket.socket) -> None:
    buffer, due = bytearray(1 << 20), 0.0
    with suppress(OSError):
        while size := source.recv_into(buffer):
            due = (
                max(due, time.monotonic())
                + size / BYTES_PER_SECOND
                + REQUEST_SECONDS * buffer.startswith(_METHODS)
            )
            if (early := due - time.monotonic()) > 0.002:  # a shorter sleep would overshoot
                time.sleep(early)
            sink.sendall(memoryview(buffer)[:size])
        sink.shutdown(socket.SHUT_WR)
