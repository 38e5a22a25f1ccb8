"""Getting tokens and keeping them fresh, with no broker."""

import asyncio
import base64
import itertools
import threading
from urllib.parse import quote

import pytest

from deploy.kafka.broker import free_port
from stream_lr.errors import StreamLRError
from stream_lr.kafka.client import tokens as keeping
from stream_lr.kafka.client.failures import UnreachableError, passes
from stream_lr.kafka.client.issuers import Token, issuer
from stream_lr.kafka.client.tokens import Tokens
from stream_lr.settings.kafka import ConnectionSettings
from tests.support.logins import CLIENT, SECRET, TokenServer, serving


def issue(settings, **changes):
    return issuer(ConnectionSettings(**settings | changes))()


def test_a_token_is_asked_for_with_its_scope_and_a_secret_from_a_file(oauth, tokens, tmp_path):
    (path := tmp_path / "secret").write_text(f"\ufeff{SECRET}\r\n", encoding="utf-8")
    token = issue(oauth, oauth_client_secret=None, oauth_client_secret_file=str(path), oauth_scope="a b")
    assert token == Token(tokens.granted[0], 600)
    assert tokens.forms == [{"grant_type": "client_credentials", "scope": "a b"}]
    assert token.text not in repr(token)


@pytest.mark.parametrize(("said", "seconds"), [({"expires_in": "3599"}, 3599), ({}, 60)])
def test_a_lifetime_may_be_text_or_absent(oauth, tokens, said, seconds):
    tokens.answers = iter([(200, {"access_token": "t"} | said, {})])
    assert issue(oauth) == Token("t", seconds)


@pytest.mark.parametrize(
    ("status", "body", "cause", "passing"),
    [
        (400, {"error": "invalid_scope"}, r"refused 'urn:client' a token \(HTTP 400, invalid_scope\)", False),
        (200, b"<html>Log in \xff", "not an answer of OAuth", False),
        (404, b"", "HTTP 404", False),
        (429, b"", "out of order", True),
        (503, b"<html>", "out of order", True),
    ],
)
def test_a_refusal_is_told_from_an_outage(oauth, tokens, status, body, cause, passing):
    tokens.answers = iter([(status, body, {})])
    with pytest.raises(StreamLRError, match=cause) as caught:
        issue(oauth)
    assert passes(caught.value) == passing


def test_a_closed_port_and_a_cut_answer_pass_and_an_unknown_certificate_does_not(oauth, tokens):
    with pytest.raises(StreamLRError, match="certificate that is not trusted") as caught:
        issue(oauth, ssl_cafile=None)
    assert (passes(caught.value), tokens.forms) == (False, [])
    with pytest.raises(UnreachableError, match="Connection refused"):
        issue(oauth, oauth_token_url=f"https://127.0.0.1:{free_port()}/token")
    tokens.answers = iter([(200, b'{"access_token": "', {"Content-Length": 500})])
    with pytest.raises(UnreachableError, match="cannot be reached"):
        issue(oauth)


def test_a_secret_that_the_endpoint_quotes_is_not_shown(oauth, tokens):
    tokens.secret = "another"
    with pytest.raises(StreamLRError, match="invalid_client, Unknown") as caught:
        issue(oauth)
    header = base64.b64encode(f"{quote(CLIENT)}:{quote(SECRET, safe='')}".encode()).decode()
    assert str(caught.value).count("[hidden]") == 3
    assert not [form for form in (SECRET, quote(SECRET, safe=""), header) if form in str(caught.value)]


@pytest.mark.parametrize("status", [302, 307])
def test_a_secret_follows_no_redirect(oauth, tokens, pem, status):
    with serving(TokenServer(pem)) as other:
        tokens.answers = iter([(status, b"", {"Location": other.url})])
        with pytest.raises(StreamLRError, match="redirects"):
            issue(oauth)
        assert other.forms == []


def test_no_proxy_sees_an_unencrypted_secret(oauth, tokens, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", tokens.url.removesuffix("/token"))
    with pytest.raises(UnreachableError, match="Connection refused"):
        issue(oauth, oauth_token_url=f"http://127.0.0.1:{free_port()}/token")


@pytest.mark.parametrize(
    ("host", "region"),
    [
        ("b-1.sales.abc123.c2.kafka.us-east-2.amazonaws.com", "us-east-2"),
        ("boot-abc.c1.kafka-serverless.ap-south-1.amazonaws.com", "ap-south-1"),
        ("kafka.invalid", "eu-north-1"),
    ],
)
def test_msk_tokens_are_signed_for_the_brokers_region(aws, host, region):
    token = issue(aws, bootstrap_servers=f"{host}:9098")  # Signing asks no server.
    assert f"%2F{region}%2Fkafka-cluster" in base64.urlsafe_b64decode(token.text + "==").decode()
    assert 600 < token.seconds <= 900


def test_what_the_signer_lacks_is_named_and_credentials_that_vanish_are_waited_for(aws, monkeypatch):
    running = issuer(ConnectionSettings(**aws))
    running()
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(UnreachableError, match="found no AWS credentials"):
        running()
    with pytest.raises(StreamLRError, match="found no AWS credentials") as caught:
        issue(aws)
    assert not passes(caught.value)
    monkeypatch.setenv("AWS_PROFILE", "absent")
    with pytest.raises(StreamLRError, match=r"profile \(absent\) could not be found"):
        issue(aws)
    monkeypatch.delenv("AWS_REGION")
    with pytest.raises(StreamLRError, match="set AWS_REGION"):
        issue(aws)


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 1000.0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(keeping, "time", Clock())
    return keeping.time


async def test_logins_share_a_token_which_outlasts_a_failed_renewal(oauth, tokens, clock, caplog):
    kept = Tokens(issuer(ConnectionSettings(**oauth)))
    assert await asyncio.gather(*(kept.current() for _ in range(5))) == tokens.granted * 5
    clock.now += 299
    assert [await kept.current()] == tokens.granted
    clock.now += 2
    while await kept.current() == tokens.granted[0]:
        pass
    tokens.secret = "withdrawn"
    clock.now += 590
    while "serves until it expires" not in caplog.text:
        assert await kept.current() == tokens.granted[1]
    clock.now += 11
    with pytest.raises(StreamLRError, match="invalid_client"):
        await kept.current()
    assert len(tokens.forms) == 4


async def test_a_silent_issuer_holds_up_no_login_while_the_token_lasts(clock):
    answers = threading.Semaphore(1)
    kept = Tokens(lambda: answers.acquire(timeout=60) and Token(str(clock.now), 600))
    first = await kept.current()
    clock.now += 400
    assert await kept.current() == first
    answers.release()


async def test_an_endpoint_that_is_down_is_asked_again_and_then_named(oauth, tokens, monkeypatch):
    monkeypatch.setattr(keeping, "PAUSE_SECONDS", 0.01)
    kept = Tokens(issuer(ConnectionSettings(**oauth)))
    tokens.answers = itertools.repeat((503, b"", {}), 2)
    assert [await kept.current()] == tokens.granted
    kept.discard(tokens.granted[0])
    monkeypatch.setattr(keeping, "PATIENCE_SECONDS", 0.05)
    tokens.answers = itertools.repeat((503, b"", {}))
    with pytest.raises(UnreachableError, match="HTTP 503"):
        await kept.current()
