"""The console counts, names and shows what is so, also in an incident."""

import json
import os
import re
import signal
import socket
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from harness.console import Inbox, find, follow, press, problems, region, rows, serving, state
from harness.dev import KEYS
from harness.loopback import HOST
from harness.senders import alkax, myaza
from harness.wait import eventually

TWO_DESTINATIONS = """
environment = "sandbox"
sources.kyc.scheme = "myaza"
sources.returns.scheme = "alkax"
destinations.app = {{ url = "{url}/hooks", give_up_on = [503] }}
destinations.billing = {{ url = "{url}/billing", give_up_on = [503] }}
routes = [{{ source = "kyc", to = "app" }}, {{ source = "returns", to = "billing" }}]
"""


def reload_config(inbox: Inbox, config: str) -> None:
    log = inbox.pokea.cwd / "dev.log"
    before = log.read_text().count("Reloaded")
    (inbox.pokea.cwd / "pokea.toml").write_text(config)
    eventually(lambda: log.read_text().count("Reloaded") > before, "the reload")


def make_dead(inbox: Inbox, *types: str) -> list[str]:
    inbox.app.answers["/hooks"] = (503, b"")
    ids = [inbox.send(myaza(it)).id for it in types]
    eventually(
        lambda: len(inbox.pokea.json("events", "list", "--state", "dead")) >= len(ids), "deaths"
    )
    del inbox.app.answers["/hooks"]
    return ids


def send_file(inbox: Inbox, source: str, body: bytes, *options: str) -> None:
    (inbox.pokea.cwd / "body").write_bytes(body)
    inbox.pokea("send", source, "body", *options)


@contextmanager
def suspended(inbox: Inbox) -> Iterator[None]:
    os.kill(inbox.console.process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(inbox.console.process.pid, signal.SIGCONT)


def test_destinations_figure_and_button_are_its_own(inbox, page):
    config = TWO_DESTINATIONS.format(url=inbox.app.url)
    reload_config(inbox, config)
    inbox.pokea("secret", "add", "billing", stdin=KEYS["app"])
    make_dead(inbox, "a", "a", "a")
    inbox.app.answers["/billing"] = (503, b"")
    own = inbox.send(alkax(), "returns")
    inbox.pokea.wait_for(own.id, "dead")
    reload_config(
        inbox, config.replace("routes = [", 'routes = [{ source = "kyc", to = "billing" }, ')
    )

    billing = region(page, "Destinations").get_by_role("row").filter(has_text="billing")
    press(billing, "Replay dead")
    expect(page.locator(".plan li")).to_have_text(["billing1 delivery"])
    press(page, "Cancel")
    billing.get_by_role("link", name="1").click()
    expect(rows(page)).to_have_count(1)
    expect(page.get_by_label("Destination")).to_have_value("billing")


def test_bulk_action_takes_and_names_the_filter_on_screen(inbox, page):
    make_dead(inbox, "invoice.paid", "other", "other")
    follow(page, "Events")
    page.get_by_label("State").select_option("dead")
    expect(rows(page)).to_have_count(3)
    page.get_by_label("Type").fill("invoice.*")
    press(page, "Replay all that match")
    expect(page.get_by_role("dialog")).to_contain_text("state dead · type invoice.*")
    press(page, "Replay 1 event")
    expect(page.get_by_role("status")).to_contain_text("Replayed 1 of 1 event.")


def test_selected_rows_are_dismissed_and_the_timeline_says_why(inbox, page):
    first, second, _ = make_dead(inbox, "a", "a", "a")
    follow(page, "Events")
    for event_id in (first, second):
        page.get_by_label(f"Select {event_id}").check()
    press(page, "Dismiss 2 selected")
    page.get_by_label("Reason").fill("poison")
    press(page, "Dismiss 2 events")
    expect(rows(page).locator(".badge")).to_have_text(["dead", "dismissed", "dismissed"])
    follow(page, first)
    expect(region(page, "Timeline")).to_contain_text("Dismissed for apppoison")
    expect(region(page, "Timeline")).to_contain_text("UTC")
    press(page, "Replay")
    press(page, "Replay 1 event")
    expect(state(page)).to_have_text("done")


def test_search_finds_a_value_and_says_how_far_it_looked(inbox, page):
    wanted = inbox.send(myaza(data={"deep": [{"customer": "cus_7"}]}))
    inbox.send(myaza(data={"customer": "cus_77"}))
    find(page, "cus_7")
    follow(page, "Search the bodies for it")
    expect(page.locator(".row-link")).to_have_text([wanted.id])
    expect(page.get_by_role("main")).to_contain_text("Searched 2 events, to the end.")


def test_filters_behave_as_a_form(inbox, page):
    inbox.send(myaza("note.made"))
    follow(page, "Events")
    page.get_by_label("Type").click()
    page.keyboard.type("no\nte.*\n")
    expect(page.get_by_label("Type")).to_have_value("note.*")
    expect(rows(page)).to_have_count(1)
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    expect(page.get_by_label("Contains")).to_be_focused()
    page.get_by_label("State").focus()
    page.keyboard.type("done")
    expect(page.get_by_label("State")).to_have_value("done")
    expect(page).to_have_url(re.compile("state=done&type=note"))


def test_paging_keeps_its_place(inbox, page):
    for _ in range(150):
        inbox.send(myaza())
    follow(page, "Events")
    firsts = []
    for _ in range(2):
        expect(rows(page)).to_have_count(50)
        firsts.append(page.locator(".row-link").first.inner_text())
        follow(page, "Next page")
        expect(page.locator(".row-link").first).not_to_have_text(firsts[-1])
    page.reload()
    expect(rows(page)).to_have_count(50)
    expect(page.get_by_role("link", name="Next page")).to_have_count(0)
    follow(page, "Previous page")
    expect(page.locator(".row-link").first).to_have_text(firsts[1])
    page.locator(".row-link").nth(39).click()
    expect(region(page, "Timeline")).to_be_visible()
    page.go_back()
    expect(page.locator(".row-link").nth(39)).to_be_in_viewport()


@pytest.mark.parametrize("interruption", ["second enter", "reload", "back"])
def test_bulk_replay_goes_on_or_says_that_it_stopped(inbox, page, interruption):
    make_dead(inbox, *["a"] * 12)
    page.goto(f"{inbox.console.origin}/#/events?state=dead")
    held = []
    page.route("**/api/replay", lambda route: held.append(route))
    press(page, "Replay all that match")
    page.get_by_role("button", name="Replay 12 events").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("0 of 12")
    while not held:
        page.wait_for_timeout(10)
    {
        "second enter": lambda: page.keyboard.press("Enter"),
        "reload": page.reload,
        "back": page.go_back,
    }[interruption]()
    page.unroute_all(behavior="ignoreErrors")
    ending = "Replayed 12 of 12" if interruption == "second enter" else "Stopped before the end"
    expect(page.get_by_role("status")).to_contain_text(ending)
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_suspended_server_is_admitted_and_a_release_is_asked_for_once(inbox, page):
    first = inbox.send(myaza(data=1))
    inbox.send(myaza(data=2, id=first.id))
    region(page, "Held").get_by_role("link", name="1").click()
    follow(page, first.id)
    press(page, "Release")
    with suspended(inbox):
        press(page.get_by_role("dialog"), "Release")
        expect(page.get_by_role("dialog").get_by_role("progressbar")).to_be_visible()
        expect(page.get_by_role("dialog").get_by_role("button")).to_have_count(0)
        expect(page.get_by_role("alert")).to_contain_text("slow to answer")
    expect(state(page)).to_have_text("done")
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(region(page, "Timeline").locator("strong")).to_contain_text(
        ["Received", "Held", "Released"]
    )


def test_diff_shows_the_change_behind_a_long_line_and_names_its_variant(inbox, page):
    first = inbox.send(myaza(data={"a": "x" * 150_000, "b": "y" * 150_000 + "old"}))
    inbox.send(myaza(data={"a": "x" * 150_000, "b": "y" * 150_000 + "new"}, id=first.id))
    find(page, first.id)
    press(page, "Compare")
    expect(page.locator(".diff .added").last).to_contain_text('yyynew"')
    expect(region(page, "Others with this id")).to_contain_text("only in the variant of")
    [variant] = inbox.pokea.json("events", "list", "--state", "held")
    names = []
    for _ in range(2):
        with page.expect_download() as download:
            press(page, "Download")
        names.append(download.value.suggested_filename)
        if len(names) == 1:
            inbox.pokea("events", "erase", variant["key"], "--yes")
            expect(page.locator(".diff")).to_have_count(0)
            inbox.send(myaza(data=3, id=first.id))
            region(page, "Others with this id").get_by_role("listitem").filter(
                has_text="held"
            ).get_by_role("link").click()
            expect(state(page)).to_have_text("held")
    assert names[0] != names[1]


def test_form_is_decoded_and_binary_is_shown_at_once(inbox, page):
    for body in (b"Body=caf%C3%A9&To=%2B1", b"Body=tea&To=%2B1"):
        send_file(inbox, "kyc", body, "--id", "form")
    find(page, "form")
    expect(region(page, "Others with this id")).to_contain_text("Differs in /Body")
    press(page, "Show body")
    expect(region(page, "Body")).to_contain_text("Body = café")

    for body in (b"text", b"text\n"):
        send_file(inbox, "kyc", body, "--id", "text")
    find(page, "text")
    expect(page.locator(".event-id")).to_have_text("text")
    press(page, "Compare")
    expect(page.locator(".diff")).to_contain_text("only the second ends with a line end")

    send_file(inbox, "kyc", bytes(range(256)) * 8000, "--id", "binary")
    find(page, "binary")
    expect(page.locator(".event-id")).to_have_text("binary")
    expect(region(page, "Body").get_by_role("button").first).to_have_text("Download")
    press(page, "Show body")
    expect(page.locator("pre")).to_contain_text("00 01 02")
    assert page.locator("pre *").count() == 0


def test_batch_links_to_its_items_and_is_not_counted(inbox, page):
    config = (inbox.pokea.cwd / "pokea.toml").read_text()
    reload_config(
        inbox, config + f'sources.crm = {{ scheme = "hubspot", url = "{inbox.url}/webhooks/crm" }}'
    )
    inbox.pokea("secret", "add", "crm", "--generate")
    send_file(inbox, "crm", b'[{"eventId":1},{"eventId":2}]')
    page.reload()
    expect(region(page, "Events received")).to_contain_text("crm 2")
    [batch] = eventually(lambda: inbox.pokea.json("events", "list", "--state", "done"), "the split")
    find(page, batch["key"])
    follow(page, "2 events")
    expect(rows(page)).to_have_count(2)


def test_removed_sources_event_is_found_and_delivered_by_hand(inbox, page):
    [dead] = make_dead(inbox, "a")
    eventually(lambda: "kyc" in inbox.console.get("/api/inbox").json()["known_sources"], "kyc")
    reload_config(inbox, (inbox.pokea.cwd / "pokea.toml").read_text().replace("kyc", "renamed"))
    page.reload()
    expect(region(page, "Events received")).to_contain_text("kyc 1")
    follow(page, "Events")
    expect(rows(page)).to_contain_text([dead])
    find(page, dead)
    press(page, "Deliver to…")
    press(page, "Deliver")
    expect(state(page)).to_have_text("done")


def test_destination_without_a_key_says_so(inbox, page):
    reload_config(inbox, TWO_DESTINATIONS.format(url=inbox.app.url))
    inbox.send(alkax(), "returns")
    expect(region(page, "Destinations")).to_contain_text("The destination lacks a key.")
    expect(region(page, "Destinations")).to_contain_text("active")


def test_destination_that_times_out_says_so_and_a_paused_one_has_no_pace(inbox, page):
    with socket.create_server((HOST, 0)) as mute:
        url = f"http://{HOST}:{mute.getsockname()[1]}"
        config = TWO_DESTINATIONS.format(url=url)
        reload_config(inbox, config.replace("give_up_on = [503]", 'timeout = "1s"'))
        for _ in range(20):
            inbox.send(myaza())
        expect(region(page, "Destinations")).to_contain_text("timing out")
        expect(problems(page)).to_have_text(["app is timing out. Last attempt: timeout."])
    billing = region(page, "Destinations").get_by_role("row").filter(has_text="billing")
    expect(billing.locator(".pace")).to_have_text("No limit")
    press(billing, "Pause")
    expect(billing.locator(".pace")).to_have_text("\N{EN DASH}")


def test_refusing_source_is_marked_on_the_first_screen_with_its_senders_refusals(inbox, page):
    for _ in range(2):
        inbox.send(myaza(keys=["another key"]), status=401)
    expect(region(page, "Sources")).to_contain_text("refusing")
    inbox.send(replace(myaza(), headers={}), status=401)
    inbox.send(myaza(), "nobody", status=404)
    expect(region(page, "Recent refusals")).to_contain_text("401 missing")
    expect(region(page, "Recent refusals")).to_contain_text("The path is not /webhooks/")
    expect(problems(page)).to_contain_text(["kyc has refused 2 requests. No key made"])
    expect(problems(page)).to_be_in_viewport()


def test_held_repeat_links_to_the_earlier_event(inbox, page):
    first = inbox.send(myaza(body=b'{"status":"approved"}'))
    inbox.pokea.wait_for(first.id, "done")
    repeat = inbox.send(myaza(body=first.body))
    find(page, repeat.id)
    expect(state(page)).to_have_text("held")
    follow(page, "The earlier event")
    expect(page.locator(".event-id")).to_have_text(first.id)


def test_bulk_replay_sets_the_destinations_rate(inbox, page):
    make_dead(inbox, "a", "a")
    page.goto(f"{inbox.console.origin}/#/events?state=dead")
    press(page, "Replay all that match")
    press(page, "Replay 2 events")
    expect(page.get_by_role("status")).to_contain_text("Replayed 2 of 2")
    with closing(sqlite3.connect(inbox.pokea.cwd / ".pokea/inbox.db")) as database:
        [[statuses]] = database.execute("SELECT data FROM items WHERE grp LIKE 'board:%'")
    assert json.loads(statuses)["app"]["replay_rate"]["per_second"] == 50


def test_phone_shows_whole_names_and_no_cell_overflows(inbox, page):
    name = "identity-verification-eu-west-production-a"
    config = TWO_DESTINATIONS.format(url=inbox.app.url).replace("returns", name)
    reload_config(inbox, config.replace('/billing"', '/billing", rate = "1/m", concurrency = 2'))
    inbox.pokea("secret", "add", name, stdin=KEYS["returns"])
    event = inbox.send(alkax(), name)
    inbox.send(myaza(keys=["another key"]), status=401)
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    expect(region(page, "Backlog")).to_contain_text(re.compile(r"Oldest \d+ s"))
    expect(region(page, "Recent refusals")).to_contain_text("401")
    overflowing = """all => all.filter(it => it.scrollWidth > it.clientWidth + 1)
        .map(it => it.textContent)"""
    assert page.locator(".scroll, .segments, td").evaluate_all(overflowing) == []
    follow(page, "Events")
    expect(rows(page)).to_contain_text(event.id)
    expect(rows(page).get_by_role("cell", name=name)).to_be_visible()
    assert page.locator(".scroll, td").evaluate_all(overflowing) == []


def test_console_takes_new_routes_for_a_replay(inbox, blank):
    make_dead(inbox, "a")
    config = (inbox.pokea.cwd / "pokea.toml").read_text()
    changed = config.replace('"kyc", to = "app"', '"kyc", to = "app", when = ".data.wanted"')
    with serving(inbox.pokea, "console") as console:
        reload_config(inbox, changed + 'sources.later.scheme = "myaza"')
        eventually(lambda: "later" in console.get("/api/inbox").json()["sources"], "the new file")
        blank.goto(console.link)
        press(blank, "Replay dead")
        expect(blank.get_by_role("dialog")).to_contain_text("Nothing to replay")


def test_links_lead_on_and_explain_themselves(inbox, blank):
    event = inbox.send(myaza())
    blank.goto(f"{inbox.console.origin}/#/find?id={event.id}")
    expect(blank.get_by_role("main")).to_contain_text("The console is locked")
    expect(blank.get_by_role("button", name="Live")).to_be_hidden()
    blank.goto(inbox.console.link)
    expect(blank.locator(".event-id")).to_have_text(event.id)
    blank.goto(f"{inbox.console.origin}/#/events?state=nonsense")
    expect(blank.get_by_role("main")).to_contain_text("missing or mistyped")
    inbox.console.process.kill()
    follow(blank, "Overview")
    expect(blank.get_by_role("main")).to_contain_text("open the new link")


def test_long_range_follows_survives_a_reload_and_repeats_no_colour(inbox, blank):
    config = (inbox.pokea.cwd / "pokea.toml").read_text()
    reload_config(inbox, config + "".join(f'sources.s{n}.scheme = "myaza"\n' for n in range(12)))
    with serving(inbox.pokea, "console") as console:
        blank.clock.install()
        blank.goto(console.link)
        press(blank, "7 days")
        blank.reload()
        expect(blank.get_by_role("button", name="7 days")).to_have_attribute("aria-pressed", "true")
        traffic = region(blank, "Events received")
        expect(traffic).to_contain_text("0 in all")
        inbox.send(myaza())
        blank.clock.fast_forward("00:31")
        expect(traffic).to_contain_text("1 in all")
        colours = [it.get_attribute("class") for it in traffic.get_by_role("listitem").all()]
        assert len(set(colours)) == len(colours) == 10
