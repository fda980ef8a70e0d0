"""The events that Lambda hands to the functions: senders' requests, and the queue's batches."""

import base64
import hmac
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import bodies

SOURCE_KEY = "whsec_benchSourceKey"
SAMPLES = Path(__file__).parent.parent / "events"
HTTP_API = json.loads((SAMPLES / "receive-http-api.json").read_text())
[SQS_RECORD] = json.loads((SAMPLES / "worker.json").read_text())["Records"]
SWEEP = (SAMPLES / "sweep.json").read_bytes()
GATEWAY_HEADERS = {
    name: value for name, value in HTTP_API["headers"].items() if "myaza" not in name
}

Headers = dict[str, str]


@dataclass(frozen=True)
class Webhook:
    body: bytes
    event: bytes
    """What the HTTP API makes of its request."""


@dataclass(frozen=True)
class Kind:
    """A sender, which is also its source's name, and a size of body."""

    sender: str
    size: int

    def __str__(self) -> str:
        return f"{SENDERS[self.sender][0]}, {self.size / 1000:g} KB"

    def new(self, key: str = SOURCE_KEY) -> Webhook:
        """A new event, signed just now."""
        _, generate, sign = SENDERS[self.sender]
        body, path = generate(self.size), f"/webhooks/{self.sender}"
        headers = GATEWAY_HEADERS | {"content-length": str(len(body))} | sign(key.encode(), body)
        request = {"rawPath": path, "pathParameters": {"proxy": self.sender}, "headers": headers}
        return Webhook(body, _encode(HTTP_API | request | {"body": body.decode()}))

    def many(self, count: int) -> list[Webhook]:
        return [self.new() for _ in range(count)]


def batch(messages: list[str]) -> bytes:
    """The queue's event for these messages."""
    records = [SQS_RECORD | {"messageId": str(n), "body": text} for n, text in enumerate(messages)]
    return _encode({"Records": records})


def _stripe(key: bytes, body: bytes) -> Headers:
    now = int(time.time())
    signature = hmac.new(key, b"%d.%b" % (now, body), "sha256").hexdigest()
    return {
        "accept": "*/*; q=0.5, application/xml",
        "cache-control": "no-cache",
        "content-type": "application/json; charset=utf-8",
        "stripe-signature": f"t={now},v1={signature}",
        "user-agent": "Stripe/1.0 (+https://stripe.com/docs/webhooks)",
    }


def _github(key: bytes, body: bytes) -> Headers:
    return {
        "accept": "*/*",
        "user-agent": "GitHub-Hookshot/3f1a9c2",
        "x-github-delivery": bodies.uuid(),
        "x-github-event": "pull_request" if b'"pull_request"' in body else "issues",
        "x-github-hook-id": "512345678",
        "x-github-hook-installation-target-id": "87654321",
        "x-github-hook-installation-target-type": "repository",
        "x-hub-signature": "sha1=" + hmac.new(key, body, "sha1").hexdigest(),
        "x-hub-signature-256": "sha256=" + hmac.new(key, body, "sha256").hexdigest(),
    }


def _shopify(key: bytes, body: bytes) -> Headers:
    return {
        "accept": "*/*",
        "user-agent": "Shopify-Captain-Hook",
        "x-shopify-api-version": "2026-07",
        "x-shopify-event-id": bodies.uuid(),
        "x-shopify-hmac-sha256": base64.b64encode(hmac.digest(key, body, "sha256")).decode(),
        "x-shopify-shop-domain": "example.myshopify.com",
        "x-shopify-topic": "orders/paid",
        "x-shopify-triggered-at": time.strftime("%FT%T.000000000Z", time.gmtime()),
        "x-shopify-webhook-id": bodies.uuid(),
    }


def _encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


SENDERS: dict[str, tuple[str, Callable[[int], bytes], Callable[[bytes, bytes], Headers]]] = {
    "stripe": ("Stripe", bodies.stripe, _stripe),
    "github": ("GitHub", bodies.github, _github),
    "shopify": ("Shopify", bodies.shopify, _shopify),
}

SMALL = Kind("stripe", 1_000)
SHOPIFY_MEDIAN = Kind("shopify", 300)
STRIPE_MEDIAN = Kind("stripe", 2_000)
GITHUB_MEDIAN = Kind("github", 7_700)
GITHUB_LARGEST = Kind("github", 27_000)
LARGE = Kind("shopify", 100_000)
KINDS = [SHOPIFY_MEDIAN, SMALL, STRIPE_MEDIAN, GITHUB_MEDIAN, GITHUB_LARGEST, LARGE]
