"""The applications in examples/applications, and their senders. No code is shared with Pokea."""

import hmac
import json
import time
import uuid
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

from harness.checkout import ROOT
from harness.loopback import HOST, clean_environment, free_port, is_listening, running
from harness.senders import Webhook, sign
from harness.wait import eventually

JSON = {"Content-Type": "application/json"}


@dataclass(frozen=True)
class Event:
    """A request that is yet to be signed, and what the application should learn from it."""

    body: bytes
    headers: dict[str, str]
    facts: dict[str, Any]
    query: str = ""

    @property
    def id(self) -> str:
        return str(self.facts["id"])


@dataclass(frozen=True)
class Sender:
    scheme: str
    """Also the name of the application's file, and of its source and destination."""
    path: str
    """Where the application takes webhooks."""
    key_variable: str
    key: str
    events: Callable[[], list[Event]]
    """Makes a few events that have not been seen before."""
    signature: Callable[[str, str, Event], dict[str, str]]
    """The headers that sign an event with a key, for a URL."""
    variables: Mapping[str, str] = field(default_factory=dict)

    def signed(self, event: Event, url: str, key: str | None = None) -> Webhook:
        signature = self.signature(key or self.key, url, event)
        return Webhook(event.id, event.body, event.headers | signature)


def unique(prefix: str = "") -> str:
    return f"{prefix}{uuid.uuid4().hex}"


def as_json(value: object) -> bytes:
    """Indented and not ASCII, so that a body which was parsed and written again would differ."""
    return json.dumps(value, ensure_ascii=False, indent=2).encode()


def digest(key: str, message: bytes, algorithm: str = "sha256") -> bytes:
    return hmac.digest(key.encode(), message, algorithm)


def stripe_events() -> list[Event]:
    def payment(description: str, **query: str) -> Event:
        facts = {"amount": 1900, "description": description}
        event = {
            "id": unique("evt_"),
            "object": "event",
            "api_version": "2025-03-31.basil",
            "type": "payment_intent.succeeded",
            "pending_webhooks": 1,
            "data": {"object": {"id": unique("pi_"), "object": "payment_intent"} | facts},
        }
        headers = {"Content-Type": "application/json; charset=utf-8"}
        return Event(as_json(event), headers, {"id": event["id"]} | facts | query, urlencode(query))

    # The second is too large to stay in its record.
    return [payment("Zoë"), payment("".join(unique() for _ in range(1500)), tenant="a b&c")]


def stripe_signature(key: str, _: str, event: Event) -> dict[str, str]:
    now = int(time.time())
    return {"Stripe-Signature": f"t={now},v1={sign(key, now, event.body)},v0={'0' * 64}"}


def github_events() -> list[Event]:
    def delivery(name: str, payload: object, **facts: str) -> Event:
        guid = str(uuid.uuid4())
        headers = {"X-GitHub-Event": name, "X-GitHub-Delivery": guid, "X-GitHub-Hook-ID": "101"}
        return Event(as_json(payload), JSON | headers, {"id": guid, "name": name} | facts)

    title, ref = unique("Zoë found "), unique("refs/heads/")
    return [
        delivery("issues", {"action": "opened", "issue": {"title": title}}, title=title),
        delivery("push", {"ref": ref}, ref=ref),
    ]


def github_signature(key: str, _: str, event: Event) -> dict[str, str]:
    return {
        "X-Hub-Signature": f"sha1={digest(key, event.body, 'sha1').hex()}",
        "X-Hub-Signature-256": f"sha256={digest(key, event.body).hex()}",
    }


def shopify_events() -> list[Event]:
    def webhook(prefix: str, topic: str, shop: str) -> Event:
        facts = {
            "id": unique(),
            "domain": f"{shop}.myshopify.com",
            "apiVersion": "2026-07",
            "eventId": unique(),
            "triggeredAt": "2027-01-04T10:00:00.000000000Z",
        }
        names = ("Webhook-Id", "Shop-Domain", "API-Version", "Event-Id", "Triggered-At")
        headers = dict(zip(names, facts.values(), strict=True)) | {"Topic": topic}
        headers = {f"{prefix}{name}": value for name, value in headers.items()}
        payload = {"id": unique()}
        parsed = {"topic": topic.upper().replace("/", "_"), "payload": payload}
        return Event(as_json(payload), JSON | headers, facts | parsed)

    return [
        webhook("X-Shopify-", "products/delete", "shop-a"),
        webhook("X-Shopify-", "products/delete", "shop-b"),
        # Shopify's newer "Events" name their headers without `X-`.
        webhook("Shopify-", "Product", "shop-c"),
    ]


def shopify_signature(key: str, _: str, event: Event) -> dict[str, str]:
    prefix = "X-" if "X-Shopify-Topic" in event.headers else ""
    return {f"{prefix}Shopify-Hmac-Sha256": b64encode(digest(key, event.body)).decode()}


def slack_events() -> list[Event]:
    def mention(team: str, text: str) -> Event:
        event = {"type": "app_mention", "user": "U0002", "channel": "C0001", "text": text}
        envelope = {"type": "event_callback", "team_id": team, "api_app_id": "A0001"}
        facts = {"id": unique("Ev"), "team": team, "text": text}
        return Event(as_json(envelope | {"event_id": facts["id"], "event": event}), JSON, facts)

    return [mention("T0001", "<@U0001> habari"), mention("T0002", "<@U0001> asante, Zoë")]


def slack_signature(key: str, _: str, event: Event) -> dict[str, str]:
    now = int(time.time())
    signature = digest(key, b"v0:%d:%b" % (now, event.body)).hex()
    return {"X-Slack-Request-Timestamp": str(now), "X-Slack-Signature": f"v0={signature}"}


def twilio_events() -> list[Event]:
    def callback(headers: dict[str, str], **query: str) -> Event:
        facts = {"id": unique("SM"), "status": "delivered", "to": "+15555550100"}
        form = dict(zip(("MessageSid", "MessageStatus", "To"), facts.values(), strict=True))
        headers = {"Content-Type": "application/x-www-form-urlencoded"} | headers
        body = urlencode(form | {"AccountSid": "AC0001"}).encode()
        return Event(body, headers, facts | query, urlencode(query))

    return [
        callback({"I-Twilio-Idempotency-Token": unique()}),
        callback({"I-Twilio-Idempotency-Token": unique()}, order="1234"),
        callback({}, order="Zoë's 7/8 & more"),
    ]


def twilio_signature(key: str, url: str, event: Event) -> dict[str, str]:
    fields = "".join(name + value for name, value in sorted(parse_qsl(event.body.decode())))
    return {"X-Twilio-Signature": b64encode(digest(key, (url + fields).encode(), "sha1")).decode()}


SENDERS = {
    sender.scheme: sender
    for sender in (
        Sender(
            *("stripe", "/webhook", "STRIPE_WEBHOOK_SECRET", "whsec_StripeKeyForTests0123456789"),
            *(stripe_events, stripe_signature),
        ),
        Sender(
            *("github", "/api/github/webhooks", "GITHUB_WEBHOOK_SECRET", "GitHub key for tests"),
            *(github_events, github_signature),
        ),
        Sender(
            *("shopify", "/webhooks", "SHOPIFY_API_SECRET", "shopify-key-for-tests"),
            *(shopify_events, shopify_signature),
            variables={"SHOPIFY_API_KEY": "client-id"},
        ),
        Sender(
            *("slack", "/slack/events", "SLACK_SIGNING_SECRET", "51ac" * 8),
            *(slack_events, slack_signature),
            variables={
                "SLACK_BOT_TOKEN": "never-used",
                "SLACK_BOT_ID": "B0001",
                "SLACK_BOT_USER_ID": "U0001",
            },
        ),
        Sender(
            *("twilio", "/message-status", "TWILIO_AUTH_TOKEN", "7a11" * 8),
            *(twilio_events, twilio_signature),
        ),
    )
}


class Application:
    """One of the examples. It keeps its port and its output from one run to the next."""

    def __init__(self, sender: Sender, folder: Path) -> None:
        self.sender, self.port = sender, free_port()
        self.url = f"http://{HOST}:{self.port}{sender.path}"
        self.log = folder / f"{sender.scheme}.log"

    @contextmanager
    def running(self) -> Iterator[None]:
        sender = self.sender
        own = {"PORT": str(self.port), sender.key_variable: sender.key, **sender.variables}
        command = ["node", str(ROOT / f"examples/applications/{sender.scheme}.js")]
        with running(command, clean_environment() | own, self.log.parent, self.log) as process:
            eventually(lambda: is_listening(self.port) or process.poll() is not None, "its start")
            assert process.poll() is None, self.log.read_text()
            yield

    def acts_on(self, event: Event) -> list[dict[str, Any]]:
        """What it printed each time that it acted on the event."""
        whole_lines = self.log.read_text().split("\n")[:-1]
        acts = [json.loads(line) for line in whole_lines if line.startswith('{"id":')]
        return [facts for facts in acts if facts["id"] == event.id]

    def wait_for(self, event: Event) -> list[dict[str, Any]]:
        return eventually(lambda: self.acts_on(event), f"{event.id} in {self.log}")
