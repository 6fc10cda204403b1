"""The loopback HTTP server."""

import json
import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import Any

Answer = tuple[int, Any]
"""A status, and a JSON object, a text or a stream's list of events."""


class Server(ThreadingTCPServer):
    """Serves from construction until `close`."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, answer: Callable[[str, bytes, Mapping[str, str]], Answer]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._connections: set[socket.socket] = set()
        self._closing = False
        self._thread = Thread(target=self._accept, name="FakeProvider", daemon=True)
        self._thread.start()

    def close(self) -> None:
        # `serve_forever` would poll for this; one last connection wakes the loop at once.
        self._closing = True
        with socket.create_connection(self.socket.getsockname()):
            self._thread.join()
        self.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        while not self._closing:
            self.handle_request()

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a client may time out or be cancelled
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        length = int(self.headers.get("content-length", 0))
        if len(sent := self.rfile.read(length)) < length:  # the client was cancelled, so there is no request
            self.close_connection = True
            return
        status, body = self.server.answer(self.path, sent, dict(self.headers))
        content_type, text = _encode(status, body)
        payload = text.encode(errors="replace")
        self.send_response_only(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(payload)))
        self.send_header("retry-after-ms", "1")  # the SDKs' own retries then cost a test no time
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST


def _encode(status: int, body: Any) -> tuple[str, str]:
    if isinstance(body, str):
        return "text/plain; charset=utf-8", body
    if isinstance(body, dict) or status != 200:
        return "application/json", json.dumps(body)
    names = [f"event: {event['type']}\n" if "type" in event else "" for event in body]
    stream = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, body, strict=True))
    return "text/event-stream", stream + ("data: [DONE]\n\n" if "choices" in body[-1] else "")
