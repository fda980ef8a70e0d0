"""The limits on what an event records for its operator, and on what the console shows."""

import json
import re
from contextlib import contextmanager

import pytest

from harness.console import Console
from harness.dev import KEYS, Project
from harness.limits import KIB, MIB, around
from harness.senders import MYAZA_KEY, myaza, new_id
from harness.wait import eventually

CONFIG = """
environment = "test"
sources.kyc.scheme = "myaza"
sources.batches.scheme = "batches"
destinations.app.url = "{url}/hooks"
destinations.paused.url = "{url}/hooks"
routes = [
    {{ source = "kyc", types = ["waiting"], to = "paused" }},
    {{ source = "batches", types = ["backlog"], to = "paused" }},
    {{ source = "batches", types = ["dead"], to = "app", transform = ".event + 1" }},
]
schemes.batches = {{ extends = "myaza", require = [], id = "/id", type = "/event", items = "body" }}
"""


class Desk:
    """A `pokea dev` under its memory cap, with its console."""

    def __init__(self, project, dev):
        self.pokea, self.dev = project.pokea, dev
        link = re.compile(r"(http://127\.0\.0\.1:\d+)/#token=(\w+)")
        found = eventually(lambda: link.search(project.log.read_text()), "the console's link")
        self.console = Console(found[1], found[2], dev.process)

    def ask(self, path):
        return self.console.get(f"/api/{path}").raise_for_status().json()

    def send(self, webhook, source="kyc"):
        assert webhook.send(self.dev.url(source)).status_code == 200
        return webhook.id

    def send_waiting(self):
        id = self.send(myaza("waiting"))
        eventually(lambda: self.details(id)["deliveries"], "the event to be routed")
        return id

    def send_batch(self, items):
        self.send(myaza(body=json.dumps(items).encode()), "batches")

    def keep(self, *bodies):
        """Sends the bodies under one id, and gives their keys."""
        id = new_id()
        for body in bodies:
            self.send(myaza(id=id, body=body))
        details = self.details(id)
        return [event["key"] for event in (details, *details["variants"])]

    def diff(self, *bodies):
        return self.ask("diff?first={}&second={}".format(*self.keep(*bodies)))

    def details(self, id):
        return json.loads(self.pokea("events", "show", id, "--json"))


@contextmanager
def new_desk(binaries, folder, app):
    keys = dict.fromkeys(("kyc", "batches"), MYAZA_KEY)
    keys |= dict.fromkeys(("app", "paused"), KEYS["app"])
    project = Project(binaries, folder, CONFIG.format(url=app.url), keys)
    project.pokea("pause", "paused")
    with project.dev() as dev:
        yield Desk(project, dev)


@pytest.fixture(scope="module")
def desk(binaries, tmp_path_factory, app):
    with new_desk(binaries, tmp_path_factory.mktemp("dev"), app) as desk:
        yield desk


@pytest.fixture
def empty(binaries, tmp_path, app):
    with new_desk(binaries, tmp_path, app) as desk:
        yield desk


def test_an_event_records_50_actions_and_forgets_the_oldest(desk):
    id = desk.send_waiting()
    for number in range(25):
        desk.pokea("events", "dismiss", id, "--reason", str(number), "--yes")
        desk.pokea("events", "replay", id, "--yes")
    actions = desk.details(id)["actions"]
    assert (len(actions), actions[0]["reason"]) == (50, "0")

    desk.pokea("events", "dismiss", id, "--reason", "last", "--yes")
    *kept, newest = desk.details(id)["actions"]
    assert (kept, newest["reason"]) == (actions[1:], "last")


def test_a_dismissals_reason_may_have_200_characters(desk):
    for size, fits in around(200):
        id = desk.send_waiting()
        done = desk.pokea.run("events", "dismiss", id, "--reason", "é" * size, "--yes")
        assert (done.returncode == 0, desk.pokea.states(id) == ["dismissed"]) == (fits, fits)
        assert fits or "200" in done.stderr


def test_a_changed_field_is_named_to_a_depth_of_16(desk):
    for levels, _ in around(16):
        first, _ = desk.keep(*(b'{"a":' * levels + end + b"}" * levels for end in (b"1", b"2")))
        [variant] = desk.ask(f"details?key={first}")["variants"]
        assert variant["changed"] == ["/a" * 16]


@pytest.mark.parametrize("kind", ["backlog", "dead", "held", "unrouted"])
def test_a_count_stops_at_a_thousand(empty, kind):
    def send(numbers):
        ids = {n: "same" if kind == "held" else n for n in numbers}
        empty.send_batch([{"id": id, "event": kind, "n": n} for n, id in ids.items()])

    def settles_at(count):
        def is_there():
            status = empty.ask("status")
            total = status["destinations"]["paused"] if kind == "backlog" else status["total"]
            return total[kind] == count

        eventually(is_there, f"the count to be {count}")

    # The first event under an id is not held.
    send(range(1_000 + (kind == "held")))
    settles_at({"count": 1_000, "more": False})
    send([-1])
    settles_at({"count": 1_000, "more": True})
    assert "1,000+" in empty.pokea("status")


def test_traffic_counts_the_newest_ten_thousand_events(empty):
    def traffic():
        found = empty.ask("traffic?seconds=3600&count=2")
        return sum(map(sum, found["sources"].values())), found["cut_off"] is not None

    # A batch is not shown, but takes one of the places.
    empty.send_batch([{"id": n, "event": "unrouted"} for n in range(9_999)])
    eventually(lambda: traffic()[0] == 9_999, "the batch to be split")
    assert traffic() == (9_999, False)
    for _ in range(2):
        empty.send(myaza())
        shown, is_cut_off = traffic()
        assert is_cut_off
        assert shown in (9_999, 10_000)


@pytest.mark.parametrize(("byte", "limit"), [(b"x", 100_000), (b"\x00", KIB)], ids=["text", "hex"])
def test_the_start_of_a_body_is_shown_and_all_of_it_downloads(desk, byte, limit):
    for size, fits in around(limit):
        [key] = desk.keep(byte * size)
        shown = desk.ask(f"body?key={key}")
        start = bytes.fromhex(shown["text"]) if shown["form"] == "bytes" else shown["text"].encode()
        assert (start, shown["truncated"]) == (byte * limit, not fits)
        assert desk.console.get(f"/api/bytes?key={key}").content == byte * size


def test_a_diff_shows_two_thousand_lines(desk):
    for lines, fits in around(2_000):
        shown = desk.diff(b"old\n", b"new\n" * (lines - 1))
        assert (len(shown["lines"]), shown["truncated"]) == (2_000, not fits)


def test_a_diff_shows_two_kb_of_a_line_and_100_kb_in_all(desk):
    for size, fits in around(2_000):
        [_, added] = desk.diff(b"a" * size, b"b" * size)["lines"]
        assert added["text"] == "b" * 2_000 + ("" if fits else "…")
    for lines, fits in around(100):
        shown = desk.diff(b"a" * 1_000 + b"\n", (b"b" * 1_000 + b"\n") * (lines - 1))
        assert (len(shown["lines"]), shown["truncated"]) == (100, not fits)


def test_variants_of_a_million_tiny_values_are_compared_within_the_memory_cap(desk):
    bodies = [b"[" * 16 + b"%d," % digit * 1_570_000 + b"0" + b"]" * 16 for digit in (0, 1)]
    first, second = desk.keep(*bodies)
    assert desk.details(first)["variants"][0]["changed"] == ["/0" * 15]
    lines = desk.ask(f"diff?first={first}&second={second}")["lines"]
    assert [line["change"] for line in lines] == ["removed", "added"]


def test_a_line_of_an_export_may_have_six_mib(desk):
    desk.send(myaza("exported"))
    [line] = desk.pokea("events", "export", "--type", "exported").splitlines()
    # One byte more is read, for the line's end.
    for size, fits in [(6 * MIB, True), (6 * MIB + 2, False), (60 * MIB, False)]:
        # The line that is tried comes second, since the first tells an export from a body.
        padded = line[:-1].ljust(size - 1) + "}"
        done = desk.pokea.run("send", "kyc", "-", stdin=f"{line}\n{padded}\n")
        assert (done.returncode == 0, "line 2" in done.stderr) == (fits, not fits), done.stderr
