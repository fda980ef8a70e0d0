"""Seeded events that look like a payment provider's: repeated field names, random ids."""

import hmac
import json
import random
import time
from pathlib import Path
from typing import Any

from .aws import SOURCE_KEY

SAMPLES = Path(__file__).parent.parent / "events"
HTTP_API = json.loads((SAMPLES / "receive-http-api.json").read_text())
[SQS_RECORD] = json.loads((SAMPLES / "worker.json").read_text())["Records"]
SWEEP = (SAMPLES / "sweep.json").read_bytes()
WORDS = "order parcel refund invoice customer address shipping standard express gift".split()  # noqa: SIM905

_random = random.Random(1)


def body(size: int) -> bytes:
    """A new event of exactly `size` bytes."""
    items: list[dict[str, Any]] = []
    event = {"id": _id("evt"), "event": "order.paid", "createdAt": _time(), "data": items}
    room = size - len(_compact(event | {"note": ""}))
    while (needed := len(_compact(item := _item())) + bool(items)) <= room:
        items.append(item)
        room -= needed
    return _compact(event | {"note": _text(room)}).encode()


def request(body: bytes, key: str = SOURCE_KEY) -> bytes:
    """The HTTP API's event for a body that Myaza signed just now."""
    now = int(time.time())
    signature = hmac.new(key.encode(), b"%d.%b" % (now, body), "sha256").hexdigest()
    headers = HTTP_API["headers"] | {
        "content-length": str(len(body)),
        "x-myaza-event": "order.paid",
        "x-myaza-event-id": body.split(b'"', 4)[3].decode(),
        "x-myaza-signature-v2": f"t={now},v1={signature}",
    }
    return _compact(HTTP_API | {"headers": headers, "body": body.decode()}).encode()


def batch(messages: list[str]) -> bytes:
    """The queue's event for these messages."""
    records = [SQS_RECORD | {"messageId": str(n), "body": text} for n, text in enumerate(messages)]
    return _compact({"Records": records}).encode()


def _item() -> dict[str, Any]:
    return {
        "id": _id("item"),
        "amount": _random.randrange(100_000),
        "currency": _random.choice(["KES", "TZS", "USD"]),
        "description": _text(_random.randrange(20, 60)),
        "status": _random.choice(["paid", "pending", "refunded"]),
        "updatedAt": _time(),
        "customer": {"id": _id("cus"), "verified": _random.random() < 0.8},
    }


def _id(prefix: str) -> str:
    return f"{prefix}_{_random.getrandbits(96):024x}"


def _time() -> str:
    return time.strftime("%FT%TZ", time.gmtime(1_790_000_000 + _random.randrange(10**7)))


def _text(length: int) -> str:
    return " ".join(_random.choices(WORDS, k=length))[:length]


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
