"""The guide to filters as it is written, under `pokea dev` and on a stack; and a delay."""

import json
import re
import shlex
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook

from harness.checkout import ROOT
from harness.console import press, region, serving
from harness.destination import Destination
from harness.dev import Project
from harness.senders import myaza
from harness.stack import plain_config
from harness.wait import eventually

GUIDE = (ROOT / "docs/guides/filters.md").read_text()
CHAT_TOKEN = "T0B0-chat-token"
PRIVATE = re.compile(rf"{CHAT_TOKEN}|\bAnn\b")
STRIPE_KEY = "whsec_" + "StripeKeyForTheGuide012345678901"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


[INVOICE] = blocks("json")
[TRY], KEYS, [SEND, SHOW] = (
    [shlex.split(line)[1:] for line in block.splitlines()] for block in blocks("sh")
)


@pytest.fixture
def app():
    with Destination() as destination:
        yield destination


def config(app):
    return re.sub(r"https://(\w+)\.example\.com/\w+", rf"{app.url}/\1", "".join(blocks("toml")))


def add_keys(pokea, app):
    """Returns the keys that Pokea made."""
    pasted = {"payments": STRIPE_KEY, "chat-url": f"{app.url}/{CHAT_TOKEN}"}
    return {words[2]: pokea(*words, stdin=pasted.get(words[2], "")).strip() for words in KEYS}


def send(pokea, invoice, *options):
    (pokea.cwd / "invoice.json").write_text(invoice)
    eventually(lambda: pokea.run(*SEND, *options).returncode == 0, "the invoice to be taken")


def check_deliveries(pokea, app, keys, *options):
    """Sends the guide's invoice, a small one, one in test mode, and one that the chat fails on."""
    changes = {
        "evt_1": ("", ""),
        "evt_small": ("125050", "100000"),
        "evt_test": ('"livemode": true', '"livemode": false'),
        "evt_text": ("125050", '"Ann\'s amount"'),
    }
    for event_id, (old, new) in changes.items():
        send(pokea, INVOICE.replace("evt_1", event_id).replace(old, new), *options)
        pokea.wait_for(event_id, "dead" if event_id == "evt_text" else "done")

    def got(event_id):
        return {request.path[1:]: request for request in app.deliveries(event_id)}

    assert set(got("evt_small")) == {CHAT_TOKEN, "analytics"}
    assert set(got("evt_test")) == {"analytics"}
    assert CHAT_TOKEN not in got("evt_text")
    billing, chat, analytics = (got("evt_1")[it] for it in ("billing", CHAT_TOKEN, "analytics"))
    assert billing.body == INVOICE.encode()
    assert f"The chat gets `{chat.body.decode()}`" in GUIDE
    assert chat.headers["content-type"] == "application/json"
    invoice = {"id": "in_1", "amount_paid": 125050, "currency": "eur", "customer_shipping": {}}
    stripped = json.loads(INVOICE) | {"data": {"object": invoice}}
    assert Webhook(keys["analytics"]).verify(analytics.body, analytics.headers) == stripped

    assert pokea(*SHOW).count("takes it") == 3
    assert "`when` is false: .livemode and .data" in pokea("events", "show", "evt_small")
    failed = pokea("events", "show", "evt_text")
    assert "transform_error: cannot calculate a string / a number" in failed
    commands = (["status"], ["doctor"], ["secret", "list"], [*SHOW, "--json"])
    said = failed + "".join(
        done.stdout + done.stderr for done in (pokea.run(*it) for it in commands)
    )
    assert not PRIVATE.search(said)


def test_the_guide_under_pokea_dev(binaries, tmp_path, app, blank):
    project = Project(binaries, tmp_path, config(app), {})
    pokea = project.pokea
    (tmp_path / "invoice.json").write_text(INVOICE)
    assert '"text": "Ann &amp; Co paid 1250.5 eur"' in pokea(*TRY)
    assert not project.data.exists()

    keys = add_keys(pokea, app)
    with project.dev():
        check_deliveries(pokea, app, keys)
    log = project.log.read_text()
    assert "transform_error" in log
    assert not PRIVATE.search(log)

    [key] = [it["key"] for it in pokea.json("events", "list") if it["id"] == "evt_small"]
    with serving(pokea, "console") as console:
        assert CHAT_TOKEN not in console.get("/api/inbox").text
        blank.goto(console.link)
        expect(region(blank, "Destinations")).to_be_visible()
        blank.goto(f"{console.origin}/#/event?key={key}")
        routes = region(blank, "Today's routes").get_by_role("listitem")
        expect(routes).to_contain_text(["condition is false", "takes it", "takes it"])
        press(routes.nth(2), "Preview")
        expect(routes.nth(2)).to_contain_text('"amount_paid": 100000')
        expect(blank.locator("body")).not_to_contain_text("ann@example.com")


def test_the_guide_on_a_stack(new_stack, app):
    stack = new_stack("filters")
    stack.deploy(config(app))
    keys = add_keys(stack.pokea, app)
    check_deliveries(stack.pokea, app, keys, "--url", stack.url("payments"))
    assert "transform_error" in stack.log()
    assert not PRIVATE.search(stack.log())

    folder = stack.folder / "edited"
    folder.mkdir()
    edited = config(app).replace("> 100000", "> 5").replace(" paid ", " sent ")
    (folder / "pokea.toml").write_text(edited)
    requests = len(app.requests)
    done = replace(stack.pokea, cwd=folder).run("routes", "test", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, [route["taken"] for route in report["routes"]]) == (1, [3, 2, 4])
    changes = [(it["to"], it["change"], it["events"]) for it in report["changes"]]
    assert changes == [("billing", "gained", 1), ("chat", "reshaped", 2)]
    assert len(app.requests) == requests


def test_a_delay_lets_a_burst_settle_on_a_stack(new_stack, app):
    stack = new_stack("delay")
    order = 'order = { key = "/data/id", version = "/data/n" }, delay = "20s"'
    stack.deploy(plain_config(app.url).replace('"kyc", to = "app"', f'"kyc", to = "app", {order}'))
    stack.set_keys()
    # Paused, so that a slow machine cannot turn the burst into separate events.
    stack.pokea("pause", "app")
    burst = [myaza(data={"id": "ver_1", "n": n}) for n in (1, 3, 2)]
    for event in burst:
        assert event.send(stack.url("kyc")).status_code == 200

    def is_planned(event):
        return stack.pokea.json("events", "show", event.id)[0]["deliveries"]

    eventually(lambda: all(map(is_planned, burst)), "the burst to be planned")
    stack.pokea("resume", "app")
    stack.sweep_until(lambda: app.deliveries(burst[1].id), "the newest to be delivered")
    for older in (burst[0], burst[2]):
        stack.sweep_until(lambda it=older: stack.pokea.states(it.id) == ["superseded"], "the rest")
    assert len(app.requests) == 1
