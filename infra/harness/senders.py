"""Myaza and Alkax, written from their own guidance and sharing no code with Pokea."""

import hmac
import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

import httpx

from harness.loopback import http
from harness.wait import eventually

MYAZA_KEY = "myaza-key-for-tests"
ALKAX_KEY = "a1ca" * 16


@dataclass(frozen=True)
class Webhook:
    id: str
    body: bytes
    headers: dict[str, str]

    def with_headers(self, headers: dict[str, str]) -> "Webhook":
        return replace(self, headers=self.headers | headers)

    def post(self, url: str) -> httpx.Response:
        """Tries once."""
        return http.post(url, content=self.body, headers=self.headers)

    def send(self, url: str) -> httpx.Response:
        """Tries again after a 5xx, as a sender does. A busy machine earns an honest 503."""

        def attempt() -> httpx.Response | None:
            response = self.post(url)
            return None if response.is_server_error else response

        return eventually(attempt, f"an answer below 500 from {url}")


def new_id() -> str:
    return f"evt_{uuid.uuid4().hex}"


def sign(key: str, timestamp: int, body: bytes) -> str:
    return hmac.new(key.encode(), b"%d.%b" % (timestamp, body), "sha256").hexdigest()


def myaza(
    event_type: str = "verification.completed",
    data: object = None,
    *,
    id: str | None = None,
    body: bytes | None = None,
    keys: Sequence[str] = (MYAZA_KEY,),
    age: int = 0,
) -> Webhook:
    """A signed event: Myaza's envelope around `data`, or else exactly `body`."""
    id = id or new_id()
    if body is None:
        envelope = {"id": id, "event": event_type, "createdAt": "2027-01-01T00:00:00Z"}
        body = json.dumps(envelope | {"data": data or {}}).encode()
    timestamp = int(time.time()) - age
    signatures = "".join(f",v1={sign(key, timestamp, body)}" for key in keys)
    headers = {
        "Content-Type": "application/json",
        "X-Myaza-Event": event_type,
        "X-Myaza-Event-Id": id,
        "X-Myaza-Delivery": f"del_{uuid.uuid4().hex}",
        "X-Myaza-Signature-V2": f"t={timestamp}{signatures}",
    }
    return Webhook(id, body, headers)


def alkax(
    event_type: str = "return.received",
    data: object = None,
    *,
    id: str | None = None,
    body: bytes | None = None,
    key: str = ALKAX_KEY,
    age: int = 0,
) -> Webhook:
    """A signed event: Alkax's envelope around `data`, or else exactly `body`."""
    id = id or new_id()
    if body is None:
        envelope = {"eventId": id, "type": event_type, "occurredAt": "2027-01-01T00:00:00Z"}
        body = json.dumps(envelope | {"data": data or {}}).encode()
    timestamp = int(time.time()) - age
    headers = {
        "Content-Type": "application/json",
        "X-Alkax-Event-Id": id,
        "X-Alkax-Timestamp": str(timestamp),
        "X-Alkax-Signature": f"v1={sign(key, timestamp, body)}",
    }
    return Webhook(id, body, headers)
