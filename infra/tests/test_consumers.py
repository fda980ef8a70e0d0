"""The examples that verify Pokea's own signature, behind the real `pokea dev`."""

import json
import sqlite3
import sys
import time
from contextlib import closing, contextmanager

import pytest

from harness.checkout import ROOT
from harness.loopback import HOST, free_port, is_listening, running
from harness.senders import Webhook, new_id, sign
from harness.user import User
from harness.wait import eventually

CONSUMERS = ROOT / "examples/consumers"
STRIPE_KEY = "whsec_of_the_endpoint"


def stripe(event_id):
    event = {"id": event_id, "type": "charge.succeeded", "name": "Zoë"}
    body, now = json.dumps(event, ensure_ascii=False, indent=2).encode(), int(time.time())
    signature = f"t={now},v1={sign(STRIPE_KEY, now, body)}"
    return Webhook(
        event_id, body, {"content-type": "application/json", "stripe-signature": signature}
    )


class Application:
    def __init__(self, user):
        self.user, self.port = user, free_port()
        self.url = f"http://{HOST}:{self.port}"
        user.pokea("init", "--source", "payments=stripe", "--forward-to", f"{self.url}/hooks")
        user.pokea("secret", "add", "payments", stdin=STRIPE_KEY)
        self.key = user.pokea("secret", "add", "app", "--generate").strip()

    @contextmanager
    def running(self, *command):
        env = self.user.pokea.env | {"PORT": str(self.port), "POKEA_KEY": self.key}
        log = self.user.folder / "app.log"
        with running(command, env, self.user.folder, log) as process:
            eventually(lambda: is_listening(self.port) or process.poll() is not None, "its start")
            assert process.poll() is None, log.read_text()
            yield

    def sql(self, statement):
        with closing(sqlite3.connect(self.user.folder / "app.db", timeout=60)) as db, db:
            return db.execute(statement).fetchall()

    def work(self):
        return [body for (body,) in self.sql("SELECT body FROM work")]


@pytest.fixture
def application(binaries, emulator, tmp_path):
    return Application(User(binaries / "pokea", tmp_path, emulator))


@pytest.mark.parametrize(
    "command",
    [(sys.executable, CONSUMERS / "python/consumer.py"), ("node", CONSUMERS / "node/consumer.js")],
    ids=["python", "node"],
)
def test_a_consumer_does_an_events_work_once_and_only_for_pokea(application, command):
    pokea, event = application.user.pokea, stripe(new_id())
    with application.user.dev() as inbox:
        with application.running(*command):
            forged = {"webhook-id": "a", "webhook-timestamp": str(int(time.time()))}
            forged = event.with_headers(forged | {"webhook-signature": "v1,AAAA"})
            assert forged.post(f"{application.url}/hooks").status_code == 401
            assert event.post(f"{application.url}/hooks").status_code == 401

            # Work that fails must not count as handled.
            application.sql(
                "CREATE TRIGGER broken BEFORE INSERT ON work BEGIN SELECT RAISE(ABORT, 'no'); END"
            )
            assert event.send(f"{inbox}/webhooks/payments").status_code == 200
            pokea.wait_for(event.id, "retrying")
            application.sql("DROP TRIGGER broken")
            pokea.wait_for(event.id, "done")

        def successes():
            details = json.loads(pokea("events", "show", event.id, "--json"))
            return [it.get("status") for it in details["deliveries"][0]["history"]].count(204)

        with application.running(*command):
            pokea("events", "replay", event.id, "--again", "--yes")
            eventually(lambda: successes() == 2, "the repeat")
    assert application.work() == [event.body]
