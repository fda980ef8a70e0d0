"""The web console of a real `pokea dev`, in headless Chromium."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

import httpx
import pytest
from playwright.sync_api import Locator, Page, expect

from harness.browser import chromium, tab
from harness.checkout import ROOT
from harness.cli import Pokea
from harness.destination import Destination
from harness.loopback import HOST, clean_environment, free_port, http, running
from harness.senders import ALKAX_KEY, MYAZA_KEY, Webhook, alkax, myaza
from harness.stack import DESTINATION_KEY
from harness.wait import eventually

CONFIG = """
environment = "sandbox"
sources.kyc.scheme = "myaza"
sources.returns.scheme = "alkax"
destinations.app = {{ url = "{url}/hooks", retries = [] }}
routes = [{{ source = "kyc", to = "app" }}, {{ source = "returns", to = "app" }}]
"""
MARKUP = "<img src=x onerror=alert(1)></pre><script>alert(2)</script>"


@dataclass(frozen=True)
class Console:
    origin: str
    token: str
    process: Popen[bytes]

    @property
    def link(self) -> str:
        return f"{self.origin}/#token={self.token}"

    def get(self, path: str, **headers: str) -> httpx.Response:
        headers = {"authorization": f"Bearer {self.token}"} | headers
        return http.get(self.origin + path, headers=headers)


@dataclass(frozen=True)
class Dev:
    pokea: Pokea
    url: str
    console: Console
    app: Destination

    def send(self, webhook: Webhook, source: str = "kyc", status: int = 200) -> Webhook:
        assert webhook.send(f"{self.url}/webhooks/{source}").status_code == status
        return webhook


@contextmanager
def serving(pokea: Pokea, *args: str) -> Iterator[Console]:
    log = pokea.cwd / f"{args[0]}.log"
    with running([pokea.binary, *args, *pokea.target], pokea.env, pokea.cwd, log) as process:
        link = re.compile(r"(http://127\.0\.0\.1:\d+)/#token=(\w+)")
        found = eventually(lambda: link.search(log.read_text()), f"a link in {log}")
        yield Console(found[1], found[2], process)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def dev(binaries: Path, tmp_path: Path) -> Iterator[Dev]:
    pokea = Pokea(binaries / "pokea", tmp_path, clean_environment())
    listen = f"{HOST}:{free_port()}"
    with ExitStack() as cleanup:
        app = cleanup.enter_context(Destination())
        (tmp_path / "pokea.toml").write_text(CONFIG.format(url=app.url))
        for name, key in {"kyc": MYAZA_KEY, "returns": ALKAX_KEY, "app": DESTINATION_KEY}.items():
            pokea("secret", "add", name, stdin=key)
        console = cleanup.enter_context(serving(pokea, "dev", "--listen", listen))
        yield Dev(pokea, f"http://{listen}", console, app)


@pytest.fixture
def blank(browser) -> Iterator[Page]:
    with tab(browser) as page:
        yield page


@pytest.fixture
def page(dev: Dev, blank: Page) -> Page:
    blank.goto(dev.console.link)
    expect(region(blank, "Destinations")).to_be_visible()
    return blank


def region(page: Page, name: str) -> Locator:
    return page.get_by_role("region", name=name, exact=True)


def press(within: Page | Locator, name: str) -> None:
    within.get_by_role("button", name=name, exact=True).click()


def follow(page: Page, name: str) -> None:
    page.get_by_role("link", name=name, exact=True).first.click()


def rows(page: Page) -> Locator:
    return page.locator(".events tbody tr")


def state(page: Page) -> Locator:
    return page.locator(".heading .badge")


def find(page: Page, event_id: str) -> None:
    page.get_by_role("searchbox").fill(event_id)
    page.keyboard.press("Enter")


def test_dead_events_are_found_and_replayed_and_each_arrives_once(dev: Dev, page: Page):
    fine = dev.send(myaza())
    dev.app.wait_for(fine.id)
    dev.app.answers["/hooks"] = (503, b"")
    lost = [dev.send(myaza()) for _ in range(12)] + [dev.send(alkax(), "returns")]
    region(page, "Dead").get_by_role("link", name="13", exact=True).click()
    expect(rows(page)).to_have_count(13)
    follow(page, lost[0].id)
    expect(region(page, "Timeline")).to_contain_text("HTTP 503")
    expect(region(page, "Timeline")).to_contain_text("Gave up on app")

    del dev.app.answers["/hooks"]
    press(page, "Replay")
    press(page.get_by_role("dialog"), "Replay")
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
        dev.pokea.wait_for(event.id, "done")
        assert len(dev.app.deliveries(event.id)) == 1
        assert len({it.headers["idempotency-key"] for it in dev.app.attempts(event.id)}) == 1
    expect(region(page, "Dead").locator("strong")).to_have_text("0")


def test_bulk_replay_takes_only_what_was_confirmed(dev: Dev, page: Page):
    dev.app.answers["/hooks"] = (503, b"")
    shown = dev.send(myaza())
    press(page, "Replay dead")
    expect(page.get_by_role("button", name="Replay 1 event")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)

    press(page, "Replay dead")
    expect(page.get_by_role("button", name="Replay 1 event")).to_be_visible()
    later = dev.send(myaza())
    dev.pokea.wait_for(later.id, "dead")
    del dev.app.answers["/hooks"]
    press(page, "Replay 1 event")
    dev.pokea.wait_for(shown.id, "done")
    assert [attempt.status for attempt in dev.app.attempts(shown.id)] == [503, 200]
    assert dev.pokea.states(later.id) == ["dead"]


def test_sending_again_keeps_the_idempotency_key_unless_told(dev: Dev, page: Page):
    event = dev.send(myaza())
    find(page, f" {event.id} ")
    for attempt, new_key in ((2, False), (3, True)):
        press(page, "Send again")
        page.get_by_role("checkbox").set_checked(new_key)
        press(page.get_by_role("dialog"), "Send again")
        expect(region(page, "Timeline")).to_contain_text(f"Delivered to app on attempt {attempt}")
    first, second, third = (it.headers["idempotency-key"] for it in dev.app.attempts(event.id))
    assert first == second != third


def test_paused_destination_gets_its_events_once_resumed(dev: Dev, page: Page):
    press(page, "Pause")
    expect(region(page, "Destinations")).to_contain_text("paused")
    event = dev.send(myaza())
    find(page, event.id)
    expect(region(page, "Timeline")).to_contain_text("The destination is paused.")
    assert dev.app.attempts(event.id) == []
    follow(page, "Overview")
    expect(region(page, "Backlog").locator("strong")).to_have_text("1")
    press(page, "Resume")
    dev.app.wait_for(event.id)


def test_variant_is_compared_and_released(dev: Dev, page: Page):
    first = dev.send(myaza(data={"amount": 10}))
    dev.send(myaza(data={"amount": 99}, id=first.id))
    region(page, "Held").get_by_role("link", name="1").click()
    follow(page, first.id)
    expect(region(page, "Others with this id")).to_contain_text("Differs in /data/amount")
    press(page, "Compare")
    expect(page.locator(".diff .removed")).to_have_text('"amount": 10')
    expect(page.locator(".diff .added")).to_have_text('"amount": 99')
    press(page, "Release")
    press(page.get_by_role("dialog"), "Release")
    expect(state(page)).to_have_text("done")
    assert len(dev.app.deliveries(first.id)) == 2


def test_overview_shows_traffic_and_refusals(dev: Dev, page: Page):
    for _ in range(3):
        dev.send(dev.send(myaza()))
        dev.send(myaza(keys=["another key"]), status=401)
    dev.send(alkax(), "returns")
    traffic = region(page, "Events received")
    for span in ("1 hour", "7 days"):
        press(traffic, span)
        expect(traffic.get_by_role("listitem")).to_have_text(["kyc 3", "returns 1"])
    cells = region(page, "Recent refusals").get_by_role("cell")
    expect(cells).to_contain_text(["401 signature", "kyc", "No key made this signature", "3"])


def test_chart_admits_that_counting_stopped(page: Page):
    def cut_off(route):
        traffic = route.fetch().json()
        route.fulfill(json=traffic | {"cut_off": traffic["start"]})

    page.route("**/api/traffic?seconds=1800&*", cut_off)
    press(page, "24 hours")
    expect(region(page, "Events received")).to_contain_text("0+ in all")
    expect(region(page, "Events received")).to_contain_text("Counting stopped early")
    page.unroute_all(behavior="ignoreErrors")


def test_list_is_live_filtered_and_paged(dev: Dev, page: Page):
    follow(page, "Events")
    expect(page.get_by_role("main")).to_contain_text("pokea send kyc")
    sent = [dev.send(myaza(f"kind.{number % 2}")).id for number in range(60)]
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


def test_hostile_id_type_body_and_variant_stay_text(dev: Dev, page: Page):
    hostile = f"{MARKUP}\u202egpj.exe\u200b\x7f#?&=%"
    shown = f"{MARKUP}U+202Egpj.exeU+200BU+007F#?&=%"

    def send(note: str) -> None:
        fields = {"id": "plain", "event": f"{hostile}\x1b[2J\n", hostile: note}
        webhook = myaza(id="plain", body=json.dumps(fields, ensure_ascii=False).encode())
        dev.send(webhook.with_headers({"Content-Type": f"text/html; {MARKUP}"}))

    send("first")
    send(hostile)
    dev.send(myaza(id=MARKUP, body=f"{hostile}\x00\r".encode() + b"\xff"))

    follow(page, "Events")
    expect(rows(page)).to_contain_text([MARKUP, f"{shown}U+001B[2JU+000A", shown])
    find(page, "plain")
    press(page, "Show body")
    press(page, "Compare")
    expect(page.get_by_role("heading", level=1)).to_contain_text(shown)
    expect(region(page, "Details")).to_contain_text(MARKUP)
    expect(region(page, "Body")).to_contain_text(f'"{shown}": "first"')
    expect(page.locator(".diff .added")).to_contain_text(f'"{shown}": "{shown}"')
    assert not re.search("[\u202e\u200b\x7f\x1b]", page.content())
    expect(page.locator("main img, main script")).to_have_count(0)

    find(page, MARKUP)
    expect(page.locator(".event-id")).to_have_text(MARKUP)
    press(page, "Show body")
    expect(page.locator("pre")).to_have_text(f"{shown}U+0000U+000D\ufffd")
    press(page, "Send again")
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    expect(page.locator("main img, dialog img")).to_have_count(0)


def test_body_is_read_only_on_request_and_downloads_whole(dev: Dev, page: Page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    event = dev.send(myaza(data=["marker", *range(300_000)]))
    find(page, event.id)
    expect(state(page)).to_have_text("done")
    assert not [url for url in requests if re.search("/api/(body|bytes|diff)", url)]
    press(page, "Show body")
    expect(page.locator(".note")).to_contain_text("Only the start is shown")
    with page.expect_download() as download:
        press(page, "Download")
    assert download.value.path().read_bytes() == event.body


def test_keyboard_alone_replays_an_event(dev: Dev, page: Page):
    dev.app.answers["/hooks"] = (503, b"")
    older = dev.send(myaza(data="marker"))
    dev.pokea.wait_for(older.id, "dead")
    dev.pokea.wait_for(dev.send(myaza()).id, "dead")
    del dev.app.answers["/hooks"]

    page.keyboard.press("e")
    expect(rows(page)).to_have_count(2)
    page.keyboard.type("jjkj")
    dev.send(myaza())
    expect(rows(page)).to_have_count(3)
    expect(page.get_by_role("link", name=older.id)).to_be_focused()
    page.keyboard.press("Enter")
    expect(state(page)).to_have_text("dead")
    page.keyboard.press("b")
    expect(region(page, "Body")).to_contain_text("marker")
    for key in ("r", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(state(page)).to_have_text("done")

    page.keyboard.type("/overdue\n")
    expect(page.get_by_role("main")).to_contain_text("No event has this id")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()


def test_narrow_window_does_not_scroll_sideways(dev: Dev, page: Page):
    event = dev.send(myaza("t" * 128, id="i" * 250))
    page.set_viewport_size({"width": 360, "height": 700})
    for link, then in (("Overview", ".plot"), ("Events", ".row-link"), (event.id, ".timeline")):
        follow(page, link)
        expect(page.locator(then)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_hidden_tab_reads_nothing(dev: Dev, blank: Page):
    blank.clock.install()
    blank.goto(dev.console.link)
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
    dev.send(myaza())
    blank.clock.run_for("10:00")
    assert blank.evaluate("calls") == 0
    blank.evaluate(set_hidden, False)
    expect(rows(blank)).to_have_count(1)
    assert blank.evaluate("calls") > 0


def test_page_says_when_pokea_has_stopped(dev: Dev, page: Page):
    dev.console.process.kill()
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    expect(region(page, "Destinations")).to_contain_text("app")
    follow(page, "Events")
    expect(page.get_by_role("button", name="Try again")).to_be_visible()


def test_page_is_locked_until_its_link_is_opened(dev: Dev, blank: Page):
    blank.goto(f"{dev.console.origin}/#token=wrong")
    expect(blank.get_by_role("main")).to_contain_text("The console is locked")
    for link in (dev.console.link, f"{dev.console.origin}/#token=wrong"):
        blank.goto(link)
        expect(blank).to_have_url(f"{dev.console.origin}/#/")
        expect(region(blank, "Destinations")).to_be_visible()
    blank.reload()
    expect(region(blank, "Destinations")).to_be_visible()
    assert blank.context.cookies() == []


def test_every_route_needs_this_runs_token(dev: Dev):
    routes = re.findall(r'\.route\("(/\w+)", (\w+)', (ROOT / "cli/src/console/mod.rs").read_text())
    assert {("/body", "get"), ("/replay", "post")} <= set(routes)
    token = dev.console.token
    with serving(dev.pokea, "console") as other:
        wrong = [{}, {"cookie": f"token={token}"}]
        wrong += [
            {"authorization": f"Bearer {it}"} for it in (token[:-1], token + "0", other.token)
        ]
    for path, method in routes:
        for headers in wrong:
            url = f"{dev.console.origin}/api{path}?token={token}"
            assert http.request(method, url, headers=headers).status_code == 401
    assert dev.console.get("/api/status").status_code == 200
    assert http.get(f"{dev.url}/api/status").status_code == 404


def test_other_hosts_and_origins_are_refused(dev: Dev):
    console = dev.console
    port = console.origin.rpartition(":")[2]
    for path in ("/", "/api/status"):
        for host in (f"rebound.example:{port}", "localhost.example", f"{HOST}.example:{port}"):
            assert console.get(path, host=host, origin=f"http://{host}").status_code == 403
        for origin in ("https://other.example", "null", dev.url, f"{console.origin}.example"):
            assert console.get(path, origin=origin).status_code == 403
        for host in (f"{HOST}:{port}", f"localhost:{port}", "[::1]:9000"):
            assert console.get(path, host=host, origin=f"http://{host}").status_code == 200


def test_browser_refuses_markup_inline_script_and_other_origins(dev: Dev, page: Page):
    for path in ("/", "/api/status", "/nowhere"):
        headers = dev.console.get(path).headers
        assert headers["cache-control"] == "no-store"
        assert "frame-ancestors 'none'" in headers["content-security-policy"]
    attempts = """async elsewhere => {
        const tries = [
            () => (document.body.innerHTML = "<b>markup</b>"),
            () => (document.createElement("script").textContent = "1"),
            () => trustedTypes.createPolicy("default", {}),
            () => fetch(elsewhere, { mode: "no-cors" }),
        ];
        return (await Promise.allSettled(tries.map(async it => it()))).map(it => it.status);
    }"""
    assert page.evaluate(attempts, dev.app.url) == ["rejected"] * 4
    assert dev.app.requests == []


def test_console_works_on_a_stack_with_the_operators_policy(stack, blank: Page):
    event = myaza(data="marker")
    assert event.send(stack.url("kyc")).status_code == 200
    with serving(stack.pokea, "console") as console:
        blank.goto(console.link)
        expect(region(blank, "Events received")).to_contain_text("kyc 1")
        expect(region(blank, "Recent refusals")).to_have_count(0)
        follow(blank, "Events")
        follow(blank, event.id)
        press(blank, "Show body")
        expect(region(blank, "Body")).to_contain_text("marker")
        press(blank, "Send again")
        press(blank.get_by_role("dialog"), "Send again")
        expect(region(blank, "Timeline")).to_contain_text("Delivered to app on attempt 2")
