"""The console and `pokea listen` on a stack, while deliveries retry and AWS misbehaves."""

from collections.abc import Iterator
from dataclasses import replace

import pytest
from playwright.sync_api import Page, expect

from harness.cli import Pokea
from harness.console import find, follow, press, region, rows, serving, state
from harness.destination import Destination
from harness.loopback import running
from harness.proxy import Proxy, down
from harness.senders import Webhook, myaza
from harness.stack import DESTINATION_KEY, Stack
from harness.wait import eventually


@pytest.fixture
def proxy(stack: Stack) -> Iterator[Proxy]:
    with Proxy(stack.emulator.url) as proxy:
        yield proxy


@pytest.fixture
def operator(stack: Stack, proxy: Proxy) -> Pokea:
    """The command, which reaches the table through `proxy`."""
    return replace(stack.pokea, env={**stack.pokea.env, "AWS_ENDPOINT_URL_DYNAMODB": proxy.url})


@pytest.fixture
def page(operator: Pokea, blank: Page) -> Iterator[Page]:
    with serving(operator, "console") as console:
        blank.goto(console.link)
        expect(region(blank, "Destinations")).to_be_visible()
        yield blank


def send(stack: Stack, event: Webhook) -> Webhook:
    assert event.send(stack.url("kyc")).status_code == 200
    return event


def test_expired_credentials_are_admitted_and_recovered_from(proxy, page):
    with proxy.breaking(down("dynamodb", "expired")):
        press(page, "Pause")
        expect(page.get_by_role("status")).to_contain_text("credentials")
        expect(page.get_by_role("alert")).to_contain_text("out of date")
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(region(page, "Destinations")).not_to_contain_text("paused")


def test_index_lag_hides_no_id_and_loses_no_copy(stack, operator, proxy, page):
    log = operator.cwd / "listen.log"
    env = {**operator.env, "POKEA_SECRET": DESTINATION_KEY}
    with Destination() as laptop:
        command = [operator.binary, "listen", "--forward-to", laptop.url, *operator.target]
        with running(command, env, operator.cwd, log):
            eventually(lambda: "Sending copies" in log.read_text(), "it to listen")
            with proxy.breaking(lambda call: "lag" if call.index else None):
                event = send(stack, myaza())
                follow(page, "Events")
                expect(page.get_by_role("main")).to_contain_text("No events yet")
                find(page, event.id)
                expect(state(page)).to_have_text("done")
                assert laptop.attempts(event.id) == []
            laptop.wait_for(event.id)
            laptop.wait_for(send(stack, myaza()).id)
        assert len(laptop.attempts(event.id)) == 1


def test_pause_holds_across_workers_and_a_dismissal_names_its_caller(stack, app, page):
    press(page, "Pause")
    expect(region(page, "Destinations")).to_contain_text("paused")
    dismissed, *others = [send(stack, myaza()) for _ in range(6)]
    find(page, dismissed.id)
    expect(region(page, "Timeline")).to_contain_text("The destination is paused.")
    press(page, "Dismiss")
    press(page, "Dismiss 1 event")
    expect(region(page, "Timeline")).to_contain_text(f"user/{stack.name}-operator")
    assert not any(app.attempts(event.id) for event in others)
    stack.pokea("resume", "app")
    stack.sweep_until(lambda: all(app.deliveries(it.id) for it in others), "the deliveries")
    assert app.attempts(dismissed.id) == []


def test_paging_shows_every_unfinished_event_while_they_retry(stack, app, page):
    config = (stack.folder / "pokea.toml").read_text()
    stack.deploy(config.replace('"1s"', '"1h"'))
    sent: list[str] = []
    for _ in range(13):
        events = [myaza() for _ in range(4)]
        app.failing |= {event.id for event in events}
        sent.extend(send(stack, event).id for event in events)
        # A success keeps the destination from counting as down.
        app.wait_for(send(stack, myaza()).id)
    stack.sweep_until(lambda: all(map(app.attempts, sent)), "the first attempts")
    follow(page, "Events")
    page.get_by_label("State").select_option("retrying")
    expect(rows(page)).to_have_count(50)
    listed = page.locator(".row-link").all_inner_texts()
    stack.pokea("events", "replay", "--state", "retrying", "--yes")
    stack.sweep_until(lambda: any(len(app.attempts(it)) > 1 for it in sent), "a retry")
    follow(page, "Next page")
    expect(rows(page)).to_have_count(2)
    assert listed + page.locator(".row-link").all_inner_texts() == sent[::-1]
