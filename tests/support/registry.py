"""A stand-in for Confluent's Schema Registry, which is not to be had from a package registry, with faults."""

import base64
import contextlib
import json
import ssl
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from confluent_kafka.schema_registry import SchemaRegistryClient

from tests.support.logins import serving

USER, PASSWORD = "reader", "pässword:of/the@registry"


class StandIn(ThreadingHTTPServer):
    """`fault` is a status and headers to answer with. Nothing is answered while `awake` is clear."""

    request_queue_size = 64

    def __init__(self, certificate=None, *, login=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self.server_port}"
        self.login = login and "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        self.schemas, self.asked, self.fault, self.awake = [], [], None, threading.Event()
        self.awake.set()

    def client(self):
        return SchemaRegistryClient({"url": self.url})

    def add(self, schema, subject="sales-value"):
        """Returns the frame of its records."""
        return self.answer(f"/subjects/{subject}/versions", {"schema": json.dumps(schema)})[1]["id"].to_bytes(
            5
        )

    def answer(self, path, body):
        match [unquote(part) for part in path.partition("?")[0].split("/")[1:]]:
            case ["subjects", subject, *_] if body:
                own = [it for it in self.schemas if it["subject"] == subject]
                found = [it for it in own if it["schema"] == body["schema"]]
                if not found:
                    names = {
                        "id": 100_001 + len(self.schemas),
                        "guid": str(uuid.uuid4()),
                        "version": len(own) + 1,
                    }
                    self.schemas += (found := [body | names | {"subject": subject}])
            case ["subjects", subject, "versions", version]:
                found = [
                    it for it in self.schemas if (it["subject"], it["version"]) == (subject, int(version))
                ]
            case ["schemas", "ids" | "guids" as kind, name]:
                found = [it for it in self.schemas if str(it[kind[:-1]]) == name]
            case _:
                return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        return (200, found[0]) if found else (404, {"error_code": 40403, "message": "Schema not found"})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, login = self.server, self.headers["Authorization"]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        server.asked.append(self.path)
        server.awake.wait()
        (status, headers), answer = server.fault or (401, {}), {"message": f"no to {login} {PASSWORD}"}
        if not server.fault and server.login in (False, login):
            status, answer = server.answer(self.path, body)
        with contextlib.suppress(OSError):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def stand_in(*arguments, **options):
    with serving(StandIn(*arguments, **options)) as server:
        try:
            yield server
        finally:
            server.awake.set()
