"""What an operator does with the web console, in headless Chromium."""

import re

from playwright.sync_api import expect

from harness.console import find, follow, press, region, rows, serving, state
from harness.senders import alkax, myaza


def test_dead_events_are_found_and_replayed_and_each_arrives_once(inbox, page):
    fine = inbox.send(myaza())
    inbox.app.wait_for(fine.id)
    inbox.app.answers["/hooks"] = (503, b"")
    lost = [inbox.send(myaza()) for _ in range(12)] + [inbox.send(alkax(), "returns")]
    region(page, "Dead").get_by_role("link", name="13", exact=True).click()
    expect(rows(page)).to_have_count(13)
    follow(page, lost[0].id)
    expect(region(page, "Timeline")).to_contain_text("HTTP 503")
    expect(region(page, "Timeline")).to_contain_text("Gave up on app")

    del inbox.app.answers["/hooks"]
    press(page, "Replay")
    press(page, "Replay 1 event")
    expect(state(page)).to_have_text("done")

    page.go_back()
    page.get_by_label("Source", exact=True).select_option("kyc")
    expect(rows(page)).to_have_count(11)
    press(page, "Replay all that match")
    press(page, "Replay 11 events")
    expect(page.get_by_role("status")).to_contain_text("Replayed 11 of 11 events.")

    follow(page, "Overview")
    press(page, "Replay dead")
    press(page, "Replay 1 event")
    for event in (fine, *lost):
        inbox.pokea.wait_for(event.id, "done")
        assert len(inbox.app.deliveries(event.id)) == 1
        assert len({it.headers["idempotency-key"] for it in inbox.app.attempts(event.id)}) == 1
    expect(region(page, "Dead").locator("strong")).to_have_text("0")


def test_bulk_replay_takes_only_what_was_confirmed(inbox, page):
    inbox.app.answers["/hooks"] = (503, b"")
    shown = inbox.send(myaza())
    press(page, "Replay dead")
    expect(page.get_by_role("button", name="Replay 1 event")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)

    press(page, "Replay dead")
    expect(page.get_by_role("button", name="Replay 1 event")).to_be_visible()
    later = inbox.send(myaza())
    inbox.pokea.wait_for(later.id, "dead")
    del inbox.app.answers["/hooks"]
    press(page, "Replay 1 event")
    inbox.pokea.wait_for(shown.id, "done")
    assert [attempt.status for attempt in inbox.app.attempts(shown.id)] == [503, 200]
    assert inbox.pokea.states(later.id) == ["dead"]


def test_sending_again_keeps_the_idempotency_key_unless_told(inbox, page):
    event = inbox.send(myaza())
    find(page, f" {event.id} ")
    for attempt, new_key in ((2, False), (3, True)):
        press(page, "Send again")
        page.get_by_role("checkbox").set_checked(new_key)
        press(page.get_by_role("dialog"), "Send again")
        expect(region(page, "Timeline")).to_contain_text(f"Delivered to app on attempt {attempt}")
    first, second, third = (it.headers["idempotency-key"] for it in inbox.app.attempts(event.id))
    assert first == second != third


def test_paused_destination_gets_its_events_once_resumed(inbox, page):
    press(page, "Pause")
    expect(region(page, "Destinations")).to_contain_text("paused")
    event = inbox.send(myaza())
    find(page, event.id)
    expect(region(page, "Timeline")).to_contain_text("The destination is paused.")
    assert inbox.app.attempts(event.id) == []
    follow(page, "Overview")
    expect(region(page, "Backlog").locator("strong")).to_have_text("1")
    press(page, "Resume")
    inbox.app.wait_for(event.id)


def test_variant_is_compared_and_released(inbox, page):
    first = inbox.send(myaza(data={"amount": 10}))
    inbox.send(myaza(data={"amount": 99}, id=first.id))
    region(page, "Held").get_by_role("link", name="1").click()
    follow(page, first.id)
    expect(region(page, "Others with this id")).to_contain_text("Differs in /data/amount")
    press(page, "Compare")
    expect(page.locator(".diff .removed")).to_have_text('"amount": 10')
    expect(page.locator(".diff .added")).to_have_text('"amount": 99')
    press(page, "Release")
    press(page.get_by_role("dialog"), "Release")
    expect(state(page)).to_have_text("done")
    assert len(inbox.app.deliveries(first.id)) == 2


def test_overview_shows_traffic_and_refusals(inbox, page):
    for _ in range(3):
        inbox.send(inbox.send(myaza()))
        inbox.send(myaza(keys=["another key"]), status=401)
    inbox.send(alkax(), "returns")
    traffic = region(page, "Events received")
    for span in ("1 hour", "7 days"):
        press(traffic, span)
        expect(traffic.get_by_role("listitem")).to_have_text(["kyc 3", "returns 1"])
    cells = region(page, "Recent refusals").get_by_role("cell")
    expect(cells).to_contain_text(["401 signature", "kyc", "No key made this signature", "3"])


def test_chart_admits_that_counting_stopped(page):
    def cut_off(route):
        traffic = route.fetch().json()
        route.fulfill(json=traffic | {"cut_off": traffic["start"]})

    page.route("**/api/traffic?seconds=1800&*", cut_off)
    press(page, "24 hours")
    expect(region(page, "Events received")).to_contain_text("0+ in all")
    expect(region(page, "Events received")).to_contain_text("Counting stopped early")
    page.unroute_all(behavior="ignoreErrors")


def test_list_is_live_filtered_and_paged(inbox, page):
    follow(page, "Events")
    expect(page.get_by_role("main")).to_contain_text("pokea send kyc")
    sent = [inbox.send(myaza(f"kind.{number % 2}")).id for number in range(60)]
    expect(rows(page).first).to_contain_text(sent[-1])
    listed = page.locator(".row-link").all_inner_texts()
    follow(page, "Next page")
    expect(rows(page)).to_have_count(10)
    assert sorted(listed + page.locator(".row-link").all_inner_texts()) == sorted(sent)
    follow(page, "Previous page")
    expect(rows(page)).to_have_count(50)

    page.get_by_label("Type").fill("*.1")
    page.keyboard.press("Enter")
    expect(rows(page)).to_have_count(30)
    page.reload()
    expect(rows(page)).to_have_count(30)
    page.get_by_label("State").select_option("dead")
    expect(page.get_by_role("main")).to_contain_text("No events match")


def test_body_is_read_only_on_request_and_downloads_whole(inbox, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    event = inbox.send(myaza(data=["marker", *range(300_000)]))
    find(page, event.id)
    expect(state(page)).to_have_text("done")
    assert not [url for url in requests if re.search("/api/(body|bytes|diff)", url)]
    press(page, "Show body")
    expect(region(page, "Body")).to_contain_text("Only the start is shown")
    with page.expect_download() as download:
        press(page, "Download")
    assert download.value.path().read_bytes() == event.body


def test_keyboard_alone_replays_an_event(inbox, page):
    inbox.app.answers["/hooks"] = (503, b"")
    older = inbox.send(myaza(data="marker"))
    inbox.pokea.wait_for(older.id, "dead")
    inbox.pokea.wait_for(inbox.send(myaza()).id, "dead")
    del inbox.app.answers["/hooks"]

    page.keyboard.press("e")
    expect(rows(page)).to_have_count(2)
    page.keyboard.type("jjkj")
    inbox.send(myaza())
    expect(rows(page)).to_have_count(3)
    expect(page.get_by_role("link", name=older.id)).to_be_focused()
    page.keyboard.press("Enter")
    expect(state(page)).to_have_text("dead")
    page.keyboard.press("b")
    expect(region(page, "Body")).to_contain_text("marker")
    page.keyboard.press("r")
    expect(page.get_by_role("button", name="Replay 1 event")).to_be_visible()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(state(page)).to_have_text("done")

    page.keyboard.type("/overdue\n")
    expect(page.get_by_role("main")).to_contain_text("No event has this id")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()


def test_narrow_window_does_not_scroll_sideways(inbox, page):
    event = inbox.send(myaza("t" * 128, id="i" * 250))
    page.set_viewport_size({"width": 360, "height": 700})
    for link, then in (("Overview", ".plot"), ("Events", ".row-link"), (event.id, ".timeline")):
        follow(page, link)
        expect(page.locator(then)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_hidden_tab_reads_nothing(inbox, blank):
    blank.clock.install()
    blank.goto(inbox.console.link)
    follow(blank, "Events")
    expect(blank.get_by_role("main")).to_contain_text("No events yet")
    set_hidden = """hidden => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    blank.evaluate(set_hidden, True)
    blank.evaluate("""() => {
        const real = fetch;
        window.calls = 0;
        window.fetch = (...args) => (calls++, real(...args));
    }""")
    inbox.send(myaza())
    blank.clock.run_for("10:00")
    assert blank.evaluate("calls") == 0
    blank.evaluate(set_hidden, False)
    expect(rows(blank)).to_have_count(1)
    assert blank.evaluate("calls") > 0


def test_page_says_when_pokea_has_stopped(inbox, page):
    inbox.console.process.kill()
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    expect(region(page, "Destinations")).to_contain_text("app")
    follow(page, "Events")
    expect(page.get_by_role("button", name="Try again")).to_be_visible()


def test_console_works_on_a_stack_with_the_operators_policy(stack, blank):
    event = myaza(data="marker")
    assert event.send(stack.url("kyc")).status_code == 200
    with serving(stack.pokea, "console") as console:
        blank.goto(console.link)
        expect(region(blank, "Events received")).to_contain_text("kyc 1")
        expect(region(blank, "Recent refusals")).to_be_visible()
        follow(blank, "Events")
        follow(blank, event.id)
        press(blank, "Show body")
        expect(region(blank, "Body")).to_contain_text("marker")
        press(blank, "Send again")
        press(blank.get_by_role("dialog"), "Send again")
        expect(region(blank, "Timeline")).to_contain_text("Delivered to app on attempt 2")
