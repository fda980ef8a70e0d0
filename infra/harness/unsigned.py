"""Requests that are signed only when they are sent, so that they can be kept and sent again."""

import hmac
import json
import time
from base64 import b64encode
from dataclasses import dataclass, field

from harness.applications import JSON, SENDERS, Event, digest
from harness.senders import ALKAX_KEY, MYAZA_KEY, Webhook, alkax, myaza

PUBLIC = "https://hooks.example.com/webhooks"
"""The URL that senders are given, and sign."""

KEYS = {name: sender.key for name, sender in SENDERS.items()} | {
    "myaza": MYAZA_KEY,
    "alkax": ALKAX_KEY,
    "hubspot": "hubspot-key-for-tests",
    "adyen": "ad" * 32,
    "mailgun": "mailgun-key-for-tests",
}
"""Each scheme's key. Each source has the name of its scheme."""


@dataclass(frozen=True)
class Unsigned:
    source: str
    body: str
    """Has `$TIME` and `$SIGNATURE` where a sender puts those in its body."""
    headers: dict[str, str] = field(default_factory=dict)
    suffix: str = ""
    """What follows the source in the URL: a query, or a callback's reference."""
    key: str | None = None
    """A callback's secret, which replaces the source's key."""

    @classmethod
    def of(cls, source: str, event: Event) -> "Unsigned":
        return cls(source, event.body.decode(), event.headers, event.query and f"?{event.query}")

    @property
    def path(self) -> str:
        return self.source + self.suffix

    def signed(self) -> Webhook:
        key, url, body = self.key or KEYS[self.source], f"{PUBLIC}/{self.path}", self.body
        headers = self.headers
        match self.source:
            case "myaza":
                event_type, event_id = headers["X-Myaza-Event"], headers["X-Myaza-Event-Id"]
                return myaza(event_type, id=event_id, body=body.encode(), keys=[key])
            case "alkax":
                return alkax(id=json.loads(body)["eventId"], body=body.encode(), key=key)
            case "hubspot":
                millis = str(time.time_ns() // 1_000_000)
                signature = b64encode(digest(key, f"POST{url}{body}{millis}".encode())).decode()
                headers = {
                    "X-HubSpot-Signature-v3": signature,
                    "X-HubSpot-Request-Timestamp": millis,
                }
            case "adyen":
                body = body.replace("$SIGNATURE", adyen_signature(key, body))
            case "mailgun":
                now, token = str(int(time.time())), json.loads(body)["signature"]["token"]
                signature = digest(key, f"{now}{token}".encode()).hex()
                body = body.replace("$TIME", now).replace("$SIGNATURE", signature)
            case name:
                event = Event(body.encode(), headers, {})
                headers = headers | SENDERS[name].signature(key, url, event)
        return Webhook("", body.encode(), JSON | headers)


def adyen_signature(key: str, body: str) -> str:
    [wrapped] = json.loads(body)["notificationItems"]
    item = wrapped["NotificationRequestItem"] | wrapped["NotificationRequestItem"]["amount"]
    names = "pspReference originalReference merchantAccountCode merchantReference"
    names += " value currency eventCode success"
    signed = ":".join(str(item.get(name, "")) for name in names.split())
    return b64encode(hmac.digest(bytes.fromhex(key), signed.encode(), "sha256")).decode()
