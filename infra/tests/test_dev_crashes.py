"""`pokea dev` loses no event that it has answered 200, whatever happens to it or its disk."""

import random
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from harness.dev import KEYS, Project
from harness.senders import myaza
from harness.wait import eventually

KILLS = 100
SENDERS = 8


@pytest.fixture
def project(binaries, tmp_path, app):
    app.requests.clear()
    config = f"""
        environment = "test"
        sources.kyc.scheme = "myaza"
        sources.returns.scheme = "alkax"
        destinations.app = {{ url = "{app.url}", timeout = "1s", retries = {["1s"] * 200} }}
        routes = [{{ source = "kyc", to = "app" }}]
    """
    return Project(binaries, tmp_path, config, KEYS)


def any_event(chance):
    """Plain, compressed, or too large to stay in its record."""
    return myaza(data=chance.randbytes(chance.choice([10, 10, 1_000, 20_000])).hex())


def all_are_delivered(project, app, webhooks):
    eventually(lambda: set(project.states().values()) == {"done"}, "all to be done")
    assert project.states().keys() == {webhook.id for webhook in webhooks}
    whole = [sent for sent in app.requests if is_whole(sent)]
    bodies = {(sent.headers["pokea-event-id"], sent.body) for sent in whole}
    assert bodies == {(webhook.id, webhook.body) for webhook in webhooks}
    assert len({sent.headers["idempotency-key"] for sent in whole}) == len(webhooks)
    with closing(sqlite3.connect(project.data / "inbox.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def is_whole(request):
    """A kill can cut a delivery short."""
    return request.headers.get("content-length") == str(len(request.body))


def test_a_hundred_kills_under_load_lose_no_acknowledged_event(project, app):
    chance = random.Random(1)
    acknowledged, unanswered = [], []

    def send_until_it_dies(url):
        """Only an event that had no 200 is ever sent again."""
        while True:
            webhook = any_event(chance)
            with suppress(httpx.TransportError):
                status = webhook.post(url).status_code
                assert status in (200, 503)
                (acknowledged if status == 200 else unanswered).append(webhook)
                continue
            unanswered.append(webhook)
            return

    with ThreadPoolExecutor(SENDERS) as pool:
        for _ in range(KILLS):
            with project.dev() as dev:
                enough = len(acknowledged) + chance.randint(1, 30)
                senders = [pool.submit(send_until_it_dies, dev.url()) for _ in range(SENDERS)]
                while len(acknowledged) < enough and not any(sender.done() for sender in senders):
                    time.sleep(0.002)
            for sender in senders:
                sender.result()

    assert len(acknowledged) >= KILLS
    assert project.states().keys() >= {webhook.id for webhook in acknowledged}
    with project.dev() as dev:
        for webhook in unanswered:
            assert myaza(id=webhook.id, body=webhook.body).send(dev.url()).status_code == 200
        all_are_delivered(project, app, acknowledged + unanswered)
    print(f"{len(acknowledged)} acknowledged, {len(unanswered)} unanswered")


@pytest.mark.parametrize("is_killed", [False, True], ids=["still-running", "killed-while-full"])
def test_a_full_disk_gets_503_in_time_and_loses_nothing(project, app, is_killed):
    chance = random.Random(2)
    accepted, refused = [], []

    def fill(dev):
        while len(refused) < 20:
            assert len(accepted) < 1_000, "the disk never filled"
            webhook = any_event(chance)
            response = webhook.post(dev.url())
            (accepted if response.status_code == 200 else refused).append(webhook)
            if response.status_code != 200:
                assert (response.status_code, response.headers["retry-after"]) == (503, "30")
                assert response.elapsed.total_seconds() < 2.5
        assert accepted

    def recover(dev):
        assert project.states().keys() >= {webhook.id for webhook in accepted}
        assert {webhook.send(dev.url()).status_code for webhook in refused} == {200}
        all_are_delivered(project, app, accepted + refused)

    with project.dev() as dev:
        dev.limit_files_to(2_000_000)
        fill(dev)
        if not is_killed:
            dev.limit_files_to(None)
            recover(dev)
    if is_killed:
        with project.dev() as dev:
            recover(dev)


def delete_database(data):
    for path in data.glob("inbox.db*"):
        path.unlink()


def restore_a_copy(data):
    shutil.copy(data / "inbox.db", data / "copy")
    (data / "copy").replace(data / "inbox.db")


@pytest.mark.parametrize(
    "mishap",
    [delete_database, shutil.rmtree, restore_a_copy, lambda data: (data / "inbox.db-wal").unlink()],
    ids=["database", "folder", "replaced", "log"],
)
def test_without_its_files_it_answers_503_and_says_why(project, app, mishap):
    accepted, refused = myaza(), myaza()
    with project.dev() as dev:
        assert accepted.send(dev.url()).status_code == 200
        app.wait_for(accepted.id)
        mishap(project.data)
        assert [it.post(dev.url()).status_code for it in (refused, accepted)] == [503, 503]
        eventually(lambda: "was deleted, moved or replaced" in project.log.read_text(), "a message")
    assert app.attempts(refused.id) == []


def test_what_it_had_accepted_is_still_delivered_without_its_database(project, app):
    webhook = myaza()
    app.answers["/"] = (500, b"")
    with project.dev() as dev:
        assert webhook.send(dev.url()).status_code == 200
        delete_database(project.data)
        del app.answers["/"]
        assert app.wait_for(webhook.id).body == webhook.body


def test_after_a_clean_stop_the_database_file_alone_has_every_event(project):
    webhooks = [myaza() for _ in range(3)]
    with project.dev() as dev:
        assert {webhook.send(dev.url()).status_code for webhook in webhooks} == {200}
        dev.stop()
    for log in project.data.glob("inbox.db-*"):
        log.unlink()
    assert project.states().keys() == {webhook.id for webhook in webhooks}
