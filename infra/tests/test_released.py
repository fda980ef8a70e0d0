"""What the release's own binaries have stored opens whole, and a rollback to them loses nothing."""

import json
import shutil
from collections import defaultdict

import pytest

from harness import archive, history
from harness.checkout import ROOT
from harness.history import LARGE, batch, called_back, myaza, returned, set_failing, status
from harness.inboxes import DataFolder, Deployment
from harness.released import FORMAT, Version, released
from harness.unsigned import Unsigned


@pytest.fixture(params=["folder", "stack"])
def kind(request):
    return request.param


@pytest.fixture
def inbox(kind, app, request, tmp_path):
    app.requests.clear()
    if kind == "folder":
        return DataFolder(tmp_path, history.config(app.url))
    name = "-".join(request.node.originalname.split("_")[1:3])
    return Deployment(request.getfixturevalue("new_stack")(name), history.config(app.url))


@pytest.fixture
def today(request, binaries, tmp_path):
    """This version: its debug builds, or the archive if the test asks for that."""
    if getattr(request, "param", "debug") == "archive":
        return archive.version(tmp_path)
    return Version(ROOT, binaries)


def assert_filters_find(inbox, events):
    """Filters read the indexes, which another version has written."""
    for field in ("state", "source", "type"):
        for value in {event[field] for event in events.values()} - {""}:
            wanted = {key for key, event in events.items() if event[field] == value}
            assert inbox.events(f"--{field}", value).keys() & events.keys() == wanted, value


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_stored_data_opens_whole_and_its_work_continues(format, kind, inbox, today, app, tmp_path):
    fixture = tmp_path / "fixture"
    shutil.unpack_archive(history.FIXTURES / f"{format}-{kind}.tar.xz", fixture)
    notes = json.loads((fixture / "notes.json").read_text())
    sent = [Unsigned(**request) for request in notes["sent"]]
    set_failing(app, "flaky", "audit", "refunds")

    def resend_all():
        before = inbox.events().keys()
        taken_as_new = [it for it in sent if inbox.send(it) != "duplicate"]
        assert [(it.path, it.body[:80]) for it in taken_as_new] == []
        assert inbox.events().keys() == before

    def comparable(deliveries):
        """An item of a batch that was still to be split had no idempotency key yet."""
        stored = {event["id"] for event in notes["contents"]["events"].values()}
        return sorted(
            (to, key if id in stored else "", id, body) for to, key, id, body in deliveries
        )

    with inbox.running(today):
        with inbox.without_worker():
            inbox.restore(fixture)
            assert history.contents(inbox) == notes["contents"]
            assert_filters_find(inbox, notes["contents"]["events"])
            resend_all()

        # The same deliveries, under the same keys, as the release went on to make.
        history.finish(inbox, app)
        assert comparable(history.deliveries(app)) == comparable(notes["deliveries"])
        resend_all()

        app.requests.clear()
        for request, event_id, *states in [
            (status("behind the mark", 15), "behind the mark", "superseded"),
            (status("guarded", 20), "guarded", "held"),
            (status("newest", 25), "newest", "done"),
            (myaza("done", "to.app", "a third content"), "done", "done", "done", "held"),
            (returned("no second refund"), "no second refund", "done"),
            (batch("contact.creation", 1, 2, 6), "6", "done"),
            (called_back(inbox, "late", "try-1"), "late", "superseded"),
            (called_back(inbox, "current", "try-2"), "current", "done"),
        ]:
            inbox.send(request)
            inbox.wait_for(event_id, *states)
        delivered = sorted(event_id for _, _, event_id, _ in history.deliveries(app))
        assert delivered == ["6", "current", "newest"]
        assert [inbox.states(it) for it in ("1", "2", "refund:ret_1")] == [["done"]] * 3
        assert called_back(inbox, "callback", "try-2") in sent
        assert inbox.pokea.json("records", "get", "verification:ver_1")[0]["status"] == "day 25"


@pytest.mark.parametrize(
    "today", ["debug", pytest.param("archive", marks=pytest.mark.release)], indirect=True
)
def test_an_upgrade_and_a_rollback_lose_no_pending_event_and_change_no_key(inbox, today, app):
    release = released()

    def attempts(names):
        """Each event's attempts, by the hash of its body."""
        found = defaultdict(list)
        for attempt in list(app.requests):
            if attempt.path[1:] in names:
                found[history.sha256(attempt.body)].append(attempt)
        return found

    def pile_up(name):
        """Leaves events that wait for `flaky`, which fails, and one that waits for `paused`."""
        failing = [myaza(f"{name} {size}", "to.flaky", LARGE[:size]) for size in (9, 999, 36_000)]
        failing += history.of_other_senders(name)
        requests = [*failing, myaza(f"{name} paused", "to.paused")]
        for request in requests:
            inbox.send(request)
        inbox.wait_until(lambda: inbox.states(f"AUTHORISATION:{name}"), "Adyen's batch to be split")
        return requests

    def is_paused(name):
        return inbox.pokea.json("status")[0]["destinations"][name]["paused"] is not None

    def all_are_done(keys):
        events = inbox.events()
        return all(key in events and events[key]["state"] == "done" for key in keys)

    set_failing(app, "flaky")
    with inbox.running(release):
        history.add_keys(inbox)
        inbox.pokea("pause", "paused")
        old = pile_up("old")
        inbox.wait_until(lambda: len(attempts(["flaky"])) == len(old) - 1, "a failure of each")
        inbox.send(status("first", 10))
        inbox.wait_for("first", "done")
        old_keys = inbox.events().keys()

    with inbox.running(today):
        seen = len(app.requests)
        inbox.wait_until(lambda: len(app.requests) > seen, "today's worker to retry")
        new = pile_up("new")
        inbox.send(status("second", 20))
        inbox.wait_for("second", "done")
        inbox.pokea("pause", "audit")
        new_keys = inbox.events().keys() - old_keys

    with inbox.running(release):
        assert [is_paused(name) for name in ("paused", "audit", "app")] == [True, True, False]
        readable = inbox.events()
        assert_filters_find(inbox, {key: readable[key] for key in old_keys})
        assert {inbox.send(request) for request in old} == {"duplicate"}
        for request in new:
            answer = request.signed().post(inbox.url(request.path))
            is_known = answer.status_code == 503 or answer.headers["pokea-outcome"] == "duplicate"
            assert is_known, f"the release took {request.path} for a new event"

        set_failing(app)
        inbox.pokea("resume", "paused")
        inbox.wait_until(lambda: all_are_done(old_keys), "the release to deliver its own events")
        inbox.send(myaza("meanwhile", "to.app"))
        inbox.wait_for("meanwhile", "done")
        inbox.send(status("between", 15))
        inbox.wait_for("between", "superseded")

    with inbox.running(today):
        inbox.wait_until(lambda: all_are_done(new_keys), "the newer events")
        assert {inbox.send(request) for request in old + new} == {"duplicate"}
        assert len(inbox.events()) == len(old_keys) + len(new_keys) + 2

    found = attempts(["flaky", "paused"]).values()
    keys = [{attempt.headers["webhook-id"] for attempt in tries} for tries in found]
    assert [len(its) for its in keys] == [1] * len(old + new)
    assert len(set.union(*keys)) == len(old + new)
    assert all(tries[-1].status == 200 for tries in found)
