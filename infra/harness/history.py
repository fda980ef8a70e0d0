"""A history that leaves every kind of record, and the fixtures in which a release has stored it.

`python -m harness.history` has the last release's binaries write the fixtures of its format. Run it
once for each format, after `infra/test tools previous`: a released format's fixtures never change.
"""

import hashlib
import json
import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from harness import emulator
from harness.applications import SENDERS
from harness.checkout import ROOT
from harness.destination import Destination
from harness.inboxes import DataFolder, Deployment, Inbox
from harness.released import FORMAT, Version, released
from harness.stack import DESTINATION_KEY, Stack
from harness.unsigned import KEYS, PUBLIC, Unsigned

FIXTURES = ROOT / "infra/tests/formats"
HTTP_DESTINATIONS = ("app", "flaky", "paused", "audit", "refunds")
LARGE = "large " * 6_000
"""Makes a body that is stored apart from its event."""
STATUS = "verification.status_updated"


def config(url: str) -> str:
    """Nothing expires, so a fixture is the same in any year. Only `audit` ever gives up."""
    retries = ["3s"] * 1_000
    lines = ['environment = "production"']
    for name in KEYS:
        settings = f'scheme = "{name}", url = "{PUBLIC}/{name}", retention = "forever"'
        lines.append(f"sources.{name} = {{ {settings} }}")
    for name in HTTP_DESTINATIONS:
        waits = [] if name == "audit" else retries
        lines.append(f'destinations.{name} = {{ url = "{url}/{name}", retries = {waits} }}')
    lines += [
        'destinations.statuses.handler = "myaza-status"',
        'destinations.decide.handler = "alkax-refund"',
        'destinations.decide.settings.return_id = "/data/id"',
        'destinations.decide.settings.authorised_field = "/approved"',
        "destinations.decide.settings.authorised_values = [true]",
        'destinations.decide.settings.refund_to = "refunds"',
        "routes = [",
        *(route(name, "flaky") for name in (*SENDERS, "adyen", "mailgun")),
        *(route("myaza", name, f'types = ["to.{name}"]') for name in HTTP_DESTINATIONS),
        route("myaza", "app", f'types = ["{STATUS}"]'),
        route("myaza", "statuses", f'types = ["{STATUS}"]'),
        route("hubspot", "app", 'types = ["contact.*"]'),
        route("hubspot", "paused", 'types = ["deal.*"]'),
        route("alkax", "app", 'types = ["verification.*"]'),
        route("alkax", "decide", 'types = ["return.*"]', f'reconcile.url = "{url}/state"'),
        "]",
    ]
    return "\n".join(lines)


def route(source: str, to: str, *settings: str) -> str:
    return "{{ {} }},".format(", ".join((f'source = "{source}"', f'to = "{to}"', *settings)))


def add_keys(inbox: Inbox) -> None:
    for name, key in (KEYS | dict.fromkeys(HTTP_DESTINATIONS, DESTINATION_KEY)).items():
        inbox.pokea("secret", "add", name, stdin=key)


def set_failing(app: Destination, *names: str) -> None:
    app.answers = {f"/{name}": (500, b"") for name in names}
    app.answers["/state"] = (200, b'{"approved":true}')


def myaza(event_id: str, event_type: str, data: str = "") -> Unsigned:
    body = json.dumps({"id": event_id, "event": event_type, "data": data})
    return Unsigned("myaza", body, {"X-Myaza-Event": event_type, "X-Myaza-Event-Id": event_id})


def status(event_id: str, day: int) -> Unsigned:
    """Ordered by its day. Its id is not signed, so equal content under another id is held."""
    changed = f"2025-01-{day:02}T00:00:00Z"
    body = json.dumps({"verificationId": "ver_1", "status": f"day {day}", "changedAt": changed})
    return Unsigned("myaza", body, {"X-Myaza-Event": STATUS, "X-Myaza-Event-Id": event_id})


def returned(event_id: str) -> Unsigned:
    body = {"eventId": event_id, "type": "return.received", "data": {"id": "ret_1"}}
    return Unsigned("alkax", json.dumps(body))


def called_back(inbox: Inbox, event_id: str, attempt: str) -> Unsigned:
    [callback] = inbox.pokea.json("callback", "alkax", "order-1", attempt)
    body = json.dumps({"eventId": event_id, "type": "verification.completed"})
    return Unsigned("alkax", body, suffix=f"/{callback['reference']}", key=callback["secret"])


def batch(event_type: str, *ids: int) -> Unsigned:
    items = [{"eventId": it, "subscriptionType": event_type, "portalId": 2} for it in ids]
    return Unsigned("hubspot", json.dumps(items))


def of_other_senders(name: str) -> list[Unsigned]:
    """Senders whose events have been told apart differently from one format to the next."""
    payment = {
        "additionalData": {"hmacSignature": "$SIGNATURE"},
        "amount": {"currency": "EUR", "value": 1000},
        "eventCode": "AUTHORISATION",
        "merchantAccountCode": "Shop",
        "merchantReference": "order-1",
        "pspReference": name,
        "success": "true",
    }
    adyen = {"live": "false", "notificationItems": [{"NotificationRequestItem": payment}]}
    signature = {"token": f"token-{name}", "timestamp": "$TIME", "signature": "$SIGNATURE"}
    mailgun = {"signature": signature, "event-data": {"id": name, "event": "failed"}}
    requests = [Unsigned("adyen", json.dumps(adyen)), Unsigned("mailgun", json.dumps(mailgun))]
    for source, sender in SENDERS.items():
        # Format 1 knew Shopify only by its headers with `X-`.
        events = (event for event in sender.events() if "Shopify-Topic" not in event.headers)
        requests += [Unsigned.of(source, event) for event in events]
    return requests


def deliveries(app: Destination) -> list[list[str]]:
    """The destination, idempotency key, event id and body's hash of each successful delivery."""
    taken = (it for it in app.requests if it.method == "POST" and it.status == 200)
    ids = ("webhook-id", "pokea-event-id")
    unique = {(it.path, *map(it.headers.__getitem__, ids), sha256(it.body)) for it in taken}
    return sorted(map(list, unique))


def sha256(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()


def contents(inbox: Inbox) -> dict[str, Any]:
    """What a person sees of each event, key and handler's record."""
    fields = ("source", "id", "type", "state", "received")
    events = {key: {name: it[name] for name in fields} for key, it in inbox.events().items()}
    for key, event in events.items():
        event["body"] = sha256(inbox.pokea.run("events", "show", key, "--body").stdout.encode())
    names = ("verification:ver_1", "return:ret_1")
    slots = inbox.pokea.json("secret", "list")
    return {
        "events": events,
        "records": {name: inbox.pokea.json("records", "get", name) for name in names},
        "keys": sorted([it["name"], key["fingerprint"]] for it in slots for key in it["keys"]),
    }


def finish(inbox: Inbox, app: Destination) -> None:
    """Mends the destinations, and does what an operator must for all work to end."""
    set_failing(app)
    inbox.pokea("resume", "paused")
    inbox.pokea("events", "replay", "--state", "dead", "--yes")
    for key, event in inbox.events().items():
        if event["state"] == "held":
            inbox.pokea("events", "release", key, "--yes")
    wait_until_finished(inbox)


def wait_until_finished(inbox: Inbox) -> None:
    finished = {"done", "superseded", "unrouted", "erased"}
    inbox.wait_until(lambda: {it["state"] for it in inbox.events().values()} <= finished, "the end")


def record(inbox: Inbox, app: Destination, folder: Path) -> None:
    """Makes the history and saves it. Then notes what the same version does with what is left."""
    sent: list[Unsigned] = []

    def send(request: Unsigned, event_id: str = "", *states: str) -> None:
        inbox.send(request)
        sent.append(request)
        if states:
            inbox.wait_for(event_id, *states)

    add_keys(inbox)
    set_failing(app, "flaky", "audit", "refunds")
    inbox.pokea("pause", "paused")
    send(myaza("done", "to.app"), "done", "done")
    send(myaza("done", "to.app", "other content"), "done", "done", "held")
    send(status("newer", 20), "newer", "done")
    send(status("older", 10), "older", "superseded")
    send(status("repeat", 20), "repeat", "held")
    send(myaza("unrouted", "to.nobody"), "unrouted", "unrouted")
    send(myaza("erased", "to.app"), "erased", "done")
    inbox.pokea("events", "erase", "erased", "--yes")
    send(myaza("dead", "to.audit", LARGE), "dead", "dead")
    send(myaza("compressed", "to.flaky", "again " * 200), "compressed", "retrying")
    send(myaza("large", "to.paused", LARGE), "large", "pending")
    send(batch("contact.creation", 1, 2), "2", "done")
    send(batch("deal.creation", 3, 4), "4", "pending")
    send(returned("return"), "refund:ret_1", "retrying")
    replaced = called_back(inbox, "replaced", "try-1")
    send(called_back(inbox, "callback", "try-2"), "callback", "done")
    send(replaced, "replaced", "superseded")
    for request in of_other_senders("old"):
        send(request)

    def others_have_failed() -> bool:
        others = [it for it in inbox.events().values() if it["source"] not in ("myaza", "hubspot")]
        return all(it["state"] != "pending" for it in others)

    inbox.wait_until(others_have_failed, "a failed attempt of each")
    with inbox.without_worker():
        send(myaza("new", "to.paused"))
        send(batch("deal.creation", 4, 5))
        inbox.save(folder)
        stored = contents(inbox)
    app.requests.clear()
    finish(inbox, app)
    notes = {"sent": list(map(asdict, sent)), "contents": stored, "deliveries": deliveries(app)}
    (folder / "notes.json").write_text(json.dumps(notes, indent=1))


def write_fixture(name: str, inbox: Inbox, version: Version, app: Destination) -> None:
    path = FIXTURES / f"{FORMAT}-{name}"
    if Path(f"{path}.tar.xz").exists():
        raise SystemExit(f"{path}.tar.xz exists, and a released format's fixture never changes")
    with tempfile.TemporaryDirectory() as folder, inbox.running(version):
        record(inbox, app, Path(folder))
        print(shutil.make_archive(str(path), "xztar", folder))


def main() -> None:
    version = released()
    with tempfile.TemporaryDirectory() as scratch, Destination() as app:
        local, cloud, project = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(3))
        write_fixture("folder", DataFolder(local, config(app.url)), version, app)
        with emulator.start(cloud) as aws, Stack(aws, "old", project, version.binaries) as stack:
            write_fixture("stack", Deployment(stack, config(app.url)), version, app)


if __name__ == "__main__":
    main()
