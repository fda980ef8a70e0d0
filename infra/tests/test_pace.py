"""An outage and its recovery on the emulator, against an application that takes three at once."""

import threading
import time

import pytest

from harness.destination import Destination, Recorder
from harness.senders import myaza
from harness.wait import eventually

PLACES = 3


class Small(Recorder):
    """Takes a few requests at once, and answers the rest 429."""

    places = threading.Semaphore(PLACES)

    def serve(self):
        if not self.places.acquire(blocking=False):
            self.read_body()
            self.reply(429, {}, b"")
            return
        time.sleep(0.1)
        self.places.release()
        super().serve()

    do_POST = serve


@pytest.fixture(scope="module")
def app():
    with Destination() as destination:
        destination.RequestHandlerClass = Small
        yield destination


def test_an_outage_kills_nothing_and_its_backlog_follows_the_first_success(new_stack, app):
    stack = new_stack("pace")
    stack.deploy(f"""
        environment = "production"
        sources.kyc.scheme = "myaza"
        destinations.app = {{ url = "{app.url}/hooks", retries = ["40m"] }}
        routes = [{{ source = "kyc", to = "app" }}]
    """)
    stack.set_keys()

    def status():
        return stack.pokea.json("status")[0]["destinations"]["app"]

    def send(count):
        webhooks = [myaza() for _ in range(count)]
        assert all(webhook.send(stack.url("kyc")).status_code == 200 for webhook in webhooks)
        return [webhook.id for webhook in webhooks]

    app.answers["/hooks"] = (503, b"The database is down")
    ids = []
    while status()["health"] != "failing":
        ids += send(5)
        assert len(ids) <= 100, "the circuit breaker has not opened"
    ids += send(40)
    eventually(lambda: status()["backlog"]["count"] == len(ids), "all events to wait")
    assert status()["pace"]["reason"] == "failing"
    assert any(not app.attempts(id) for id in ids), "only probes go"
    failed = app.requests[0].headers["pokea-event-id"]
    assert "The database is down" in stack.pokea("events", "show", failed, "--replies")
    assert "The database is down" not in stack.pokea("events", "show", failed) + stack.log()

    def backlogs():
        dimensions = {"Stack": stack.name, "Destination": "app"}
        return [m[3] for m in stack.metrics() if m[:3] == ("Pokea", "Backlog", dimensions)]

    stack.sweep_until(backlogs, "the backlog's metric")

    del app.answers["/hooks"]
    stack.sweep_until(lambda: all(map(app.deliveries, ids)), "the backlog, 40 minutes early")
    assert [len(app.deliveries(id)) for id in ids] == [1] * len(ids)
    assert (status()["health"], status()["dead"]["count"]) == ("well", 0)
