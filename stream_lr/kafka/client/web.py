"""An HTTP request that carries a password, which must reach the host that the user named and no other."""

import base64
import http.client
import urllib.error
import urllib.request
from collections.abc import Mapping
from urllib.parse import urlencode

from stream_lr.kafka.client.credentials import tls_context
from stream_lr.settings.kafka import ConnectionSettings

ANSWER_SECONDS = 10
MOST_BYTES = 16 << 20


def basic(user: str, password: str) -> str:
    return base64.b64encode(f"{user}:{password}".encode()).decode()


def ask(
    connection: ConnectionSettings, url: str, login: str | None, sent: Mapping[str, str] | bytes | None = None
) -> tuple[int, bytes]:
    """The status and the body, or an OSError. It blocks. `login` is from `basic`; `sent` is a form or JSON.

    No redirect is followed, and a proxy only gets to tunnel TLS.
    """
    proxies = {scheme: proxy for scheme, proxy in urllib.request.getproxies().items() if scheme == "https"}
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler(proxies))
    opener.add_handler(urllib.request.HTTPHandler())
    if url.lower().startswith("https:"):
        trust = tls_context(connection)
        if connection.ssl_cafile:  # The brokers' authority is often private, and a web server's public.
            trust.load_default_certs()
        opener.add_handler(urllib.request.HTTPSHandler(context=trust))
    headers = {"User-Agent": "stream-lr", "Accept": "application/json"}
    headers |= {"Authorization": f"Basic {login}"} if login else {}
    headers |= {"Content-Type": "application/json"} if isinstance(sent, bytes) else {}
    data = urlencode(sent).encode() if isinstance(sent, Mapping) else sent
    request = urllib.request.Request(url, data, headers)
    try:
        with opener.open(request, timeout=ANSWER_SECONDS) as response:
            body = response.read(MOST_BYTES)
            if response.length and len(body) < MOST_BYTES:
                raise ConnectionError("the answer was cut short")
            return response.status, body
    except http.client.HTTPException as error:
        raise ConnectionError("no answer in HTTP") from error
    except urllib.error.URLError as error:
        raise (error.reason if isinstance(error.reason, OSError) else error) from None


def passing(status: int) -> bool:
    """Whether the same request may get another answer in a moment."""
    return status in (408, 429) or status >= 500
