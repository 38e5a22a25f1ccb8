"""Certificates, a token server, and a broker that is as strict as a managed cluster."""

import base64
import contextlib
import json
import os
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote_plus

import jwt
import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from deploy.kafka.broker import fetch_jars
from tests.support.broker import need_broker_tools, own_broker
from tests.support.programs import require

PASSWORD = "only-for-this-test"
PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
OAUTH = "org.apache.kafka.common.security.oauthbearer.OAuthBearer"
CLIENT, SECRET = "urn:client", "only+for/this:tést"
LOGIN_SECONDS = 2  # After which the managed broker expires a login.


@pytest.fixture(scope="session")
def pem(tmp_path_factory):
    """Gives the path of a self-signed certificate (NAME.crt), its key (NAME.key), or both (NAME.pem)."""
    folder = tmp_path_factory.mktemp("pem")
    for name in ("broker", "client", "stranger"):
        host = "DNS:elsewhere.invalid" if name == "stranger" else "IP:127.0.0.1"
        protection = ["-passout", f"pass:{PASSWORD}"] if name == "client" else ["-nodes"]
        request = f"req -x509 -newkey rsa:2048 -days 2 -subj /CN={name} -keyout {name}.key -out {name}.crt"
        command = ["openssl", *request.split(), "-addext", f"subjectAltName={host}", *protection]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        both = [(folder / f"{name}.{kind}").read_text() for kind in ("key", "crt")]
        (folder / f"{name}.pem").write_text("".join(both))
    return lambda name: str(folder / name)


def signing_key(pem, name):
    return load_pem_private_key(Path(pem(f"{name}.key")).read_bytes(), None)


class TokenServer(ThreadingHTTPServer):
    """Grants signed tokens to one client. `answers` go first, each a status, a body and headers."""

    def __init__(self, pem):
        super().__init__(("127.0.0.1", 0), _TokenHandler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pem("broker.pem"))
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}/token"
        self.key, self.secret, self.seconds, self.audience = signing_key(pem, "broker"), SECRET, 600, "kafka"
        self.answers, self.forms, self.granted = iter(()), [], []

    def grant(self, **claims):
        now = int(time.time())
        usual = {"sub": CLIENT, "iss": "test", "aud": self.audience, "jti": str(len(self.granted))}
        claims = usual | {"iat": now, "exp": now + 1 + self.seconds} | claims
        self.granted.append(jwt.encode(claims, self.key, "RS256", {"kid": "k1"}))
        return 200, {"access_token": self.granted[-1], "token_type": "Bearer", "expires_in": self.seconds}, {}

    def answer(self, login, form):
        self.forms.append(form)
        if prepared := next(self.answers, None):
            return prepared
        given = base64.b64decode(login.removeprefix("Basic ")).decode()
        if list(map(unquote_plus, given.split(":"))) == [CLIENT, self.secret]:
            return self.grant()
        quoted = f"Unknown: {login}, {given}, {unquote_plus(given)}"
        return 401, {"error": "invalid_client", "error_description": quoted}, {}


class _TokenHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()))
        status, body, headers = self.server.answer(self.headers["Authorization"], form)
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def tokens(pem, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(TokenServer(pem)) as server:
        yield server


@pytest.fixture
def oauth(tokens, pem):
    """Connection settings that get a token."""
    client = {"oauth_token_url": tokens.url, "oauth_client_id": CLIENT, "oauth_client_secret": SECRET}
    return client | {"sasl_mechanism": "OAUTHBEARER", "ssl_cafile": pem("broker.crt")}


@pytest.fixture
def aws(monkeypatch, tmp_path, pem):
    """Connection settings for MSK. The credentials are made up, and the signer can look for no others."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CREDENTIAL_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "empty"))
    (tmp_path / "empty").touch()
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REGION", "eu-north-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", PASSWORD)
    return {"sasl_mechanism": "AWS_MSK_IAM", "ssl_cafile": pem("broker.crt")}


@pytest.fixture(scope="session")
def managed(tmp_path_factory, pem):
    """Its listeners OAUTH, IAM and SCRAM expire logins, and it creates topics as plugins/Policy.java says."""
    need_broker_tools()
    folder = tmp_path_factory.mktemp("managed-kafka")
    sources = Path(__file__).with_name("plugins").glob("*.java")
    subprocess.run(
        [require("javac"), "-cp", fetch_jars() / "*", "-d", folder / "classes", *sources], check=True
    )
    key = jwt.algorithms.RSAAlgorithm.to_jwk(signing_key(pem, "broker").public_key(), as_dict=True)
    (keys := folder / "keys.json").write_text(json.dumps({"keys": [key | {"kid": "k1", "alg": "RS256"}]}))
    bearer = {
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "oauthbearer.sasl.jaas.config": f"{OAUTH}LoginModule required;",
    }
    validator = "oauthbearer.sasl.server.callback.handler.class"
    listeners = {
        "oauth": bearer | {validator: "PoolValidator"},
        "iam": bearer | {validator: "IamValidator"},
        "scram": {"sasl.enabled.mechanisms": "SCRAM-SHA-512", "scram-sha-512.sasl.jaas.config": SCRAM},
    }
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pem("broker.pem"),
        "connections.max.reauth.ms": 1000 * LOGIN_SECONDS,
        "create.topic.policy.class.name": "Policy",
        "sasl.oauthbearer.jwks.endpoint.url": keys.as_uri(),
        "sasl.oauthbearer.expected.audience": "kafka",
        "sasl.oauthbearer.expected.issuer": "test",
        "sasl.oauthbearer.clock.skew.seconds": 0,
    }
    for name, own in listeners.items():
        properties |= {f"listener.name.{name}.{key}": value for key, value in own.items()}
    with own_broker(
        folder,
        [f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys.as_uri()}"],
        listeners={name.upper(): "SASL_SSL" for name in listeners},
        properties=properties,
        format_arguments=[f"--add-scram=SCRAM-SHA-512=[name=stream-lr,password={PASSWORD}]"],
        plugins=[folder / "classes"],
    ) as broker:
        yield broker
