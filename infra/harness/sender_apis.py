"""Stripe's events API and a GitHub App's deliveries API, written from their references."""

import json
import time
from base64 import urlsafe_b64decode
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from harness.loopback import Handler, Server
from harness.senders import Webhook, new_id, sign

STRIPE_KEY = "whsec_" + "s" * 32
STRIPE_API_KEY = "rk_test_" + "r" * 24
CLIENT_ID = "Iv1.tests"


class SenderApis(Server):
    def __init__(self) -> None:
        self.events: list[dict[str, Any]] = []
        """Stripe's, oldest first."""
        self.positions: dict[str, int] = {}
        self.deliveries: list[dict[str, Any]] = []
        self.app_key = rsa.generate_private_key(65537, 2048)
        super().__init__(Lists)

    @property
    def app_pem(self) -> str:
        """As GitHub has you download it."""
        form = serialization.PrivateFormat.TraditionalOpenSSL
        pem = serialization.Encoding.PEM
        return self.app_key.private_bytes(pem, form, serialization.NoEncryption()).decode()

    def stripe_event(self, age: int = 0) -> Webhook:
        """Records an event, and returns the webhook that its first attempt was."""
        created = int(time.time()) - age
        event = {"id": new_id(), "object": "event", "api_version": "2025-09-30.clover"}
        rest = {"created": created, "livemode": False, "type": "invoice.paid", "data": {}}
        self.positions[event["id"]] = len(self.events)
        self.events.append(event | rest | {"pending_webhooks": 0})
        body = json.dumps(event | rest | {"pending_webhooks": 1}, indent=2).encode()
        now = int(time.time())
        signature = f"t={now},v1={sign(STRIPE_KEY, now, body)}"
        headers = {"Content-Type": "application/json", "Stripe-Signature": signature}
        return Webhook(event["id"], body, headers)

    def failed_delivery(self) -> str:
        """Records a delivery to the app's hook that got no answer, and returns its guid."""
        guid = new_id()
        headers = {"X-GitHub-Delivery": guid, "X-GitHub-Event": "push", "X-GitHub-Hook-ID": "7"}
        request = {"headers": headers, "payload": {"ref": "refs/heads/main"}}
        at = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        summary = {"id": len(self.deliveries), "guid": guid, "delivered_at": at, "status_code": 0}
        self.deliveries.append(summary | {"request": request})
        return guid

    def list_events(self, query: dict[str, str]) -> dict[str, Any]:
        times = range(int(query["created[gte]"]), int(query["created[lte]"]) + 1)
        end = self.positions.get(query.get("starting_after", ""), len(self.events))
        limit, data = min(int(query.get("limit", 10)), 100), []
        for index in reversed(range(end)):
            if self.events[index]["created"] in times:
                data.append(self.events[index])
            if len(data) > limit:
                break
        return {"object": "list", "data": data[:limit], "has_more": len(data) > limit}

    def is_the_apps(self, token: str) -> bool:
        signed, _, signature = token.rpartition(".")
        try:
            self.app_key.public_key().verify(
                decode(signature), signed.encode(), padding.PKCS1v15(), hashes.SHA256()
            )
        except (InvalidSignature, ValueError):
            return False
        header, claims = (json.loads(decode(part)) for part in signed.split("."))
        is_fresh = claims["iat"] <= time.time() < claims["exp"] <= time.time() + 600
        return bool(header["alg"] == "RS256" and claims["iss"] == CLIENT_ID and is_fresh)


def decode(part: str) -> bytes:
    return urlsafe_b64decode(part + "==")


class Lists(Handler):
    server: SenderApis

    def do_GET(self) -> None:
        url, token = urlsplit(self.path), self.headers["authorization"].removeprefix("Bearer ")
        answer: object = None
        if url.path == "/v1/events" and token == STRIPE_API_KEY:
            answer = self.server.list_events(dict(parse_qsl(url.query)))
        # GitHub refuses a request that names no client.
        elif self.headers["user-agent"] and self.server.is_the_apps(token):
            deliveries, rest = self.server.deliveries, url.path.removeprefix("/app/hook/deliveries")
            listed = [{k: v for k, v in it.items() if k != "request"} for it in deliveries[::-1]]
            answer = deliveries[int(rest[1:])] if rest else listed
        status = 401 if answer is None else 200
        self.reply(status, {"content-type": "application/json"}, json.dumps(answer).encode())
