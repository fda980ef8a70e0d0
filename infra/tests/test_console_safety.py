"""Only its operator can use the web console, and nothing in an event can act on it."""

import json
import re

from playwright.sync_api import expect

from harness.checkout import ROOT
from harness.console import find, follow, press, region, rows, serving
from harness.loopback import HOST, http
from harness.senders import myaza

MARKUP = "<img src=x onerror=alert(1)></pre><script>alert(2)</script>"


def test_hostile_id_type_body_and_variant_stay_text(inbox, page):
    hostile = f"{MARKUP}\u202egpj.exe\u200b\x7f#?&=%"
    shown = f"{MARKUP}U+202Egpj.exeU+200BU+007F#?&=%"

    def send(note: str) -> None:
        fields = {"id": "plain", "event": f"{hostile}\x1b[2J\n", hostile: note}
        webhook = myaza(id="plain", body=json.dumps(fields, ensure_ascii=False).encode())
        inbox.send(webhook.with_headers({"Content-Type": f"text/html; {MARKUP}"}))

    send("first")
    send(hostile)
    inbox.send(myaza(id=MARKUP, body=f"{hostile}\x00\r".encode() + b"\xff"))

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


def test_page_is_locked_until_its_link_is_opened(inbox, blank):
    blank.goto(f"{inbox.console.origin}/#token=wrong")
    expect(blank.get_by_role("main")).to_contain_text("The console is locked")
    for link in (inbox.console.link, f"{inbox.console.origin}/#token=wrong"):
        blank.goto(link)
        expect(blank).to_have_url(f"{inbox.console.origin}/#/")
        expect(region(blank, "Destinations")).to_be_visible()
    blank.reload()
    expect(region(blank, "Destinations")).to_be_visible()
    assert blank.context.cookies() == []


def test_every_route_needs_this_runs_token(inbox):
    routes = re.findall(r'\.route\("(/\w+)", (\w+)', (ROOT / "cli/src/console/mod.rs").read_text())
    assert {("/body", "get"), ("/replay", "post")} <= set(routes)
    token = inbox.console.token
    with serving(inbox.pokea, "console") as other:
        wrong = [{}, {"cookie": f"token={token}"}]
        wrong += [
            {"authorization": f"Bearer {it}"} for it in (token[:-1], token + "0", other.token)
        ]
    for path, method in routes:
        for headers in wrong:
            url = f"{inbox.console.origin}/api{path}?token={token}"
            assert http.request(method, url, headers=headers).status_code == 401
    assert inbox.console.get("/api/status").status_code == 200
    assert http.get(f"{inbox.url}/api/status").status_code == 404


def test_other_hosts_and_origins_are_refused(inbox):
    console = inbox.console
    port = console.origin.rpartition(":")[2]
    for path in ("/", "/api/status"):
        for host in (f"rebound.example:{port}", "localhost.example", f"{HOST}.example:{port}"):
            assert console.get(path, host=host, origin=f"http://{host}").status_code == 403
        for origin in ("https://other.example", "null", inbox.url, f"{console.origin}.example"):
            assert console.get(path, origin=origin).status_code == 403
        for host in (f"{HOST}:{port}", f"localhost:{port}", "[::1]:9000"):
            assert console.get(path, host=host, origin=f"http://{host}").status_code == 200


def test_browser_refuses_markup_inline_script_and_other_origins(inbox, page):
    for path in ("/", "/api/status", "/nowhere"):
        headers = inbox.console.get(path).headers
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
    assert page.evaluate(attempts, inbox.app.url) == ["rejected"] * 4
    assert inbox.app.requests == []
