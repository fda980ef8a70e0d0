"""An operator's day, with the real command and only the operator's policy."""

import json
import random
from base64 import b64encode

import pytest
from standardwebhooks import Webhook as Verifier

from harness.senders import ALKAX_KEY, MYAZA_KEY, alkax, myaza
from harness.wait import eventually


@pytest.fixture(scope="module")
def stack(new_stack, app):
    stack = new_stack("incident")
    stack.deploy(f"""
        environment = "production"
        sources.kyc.scheme = "myaza"
        sources.returns.scheme = "alkax"
        destinations.billing = {{ url = "{app.url}/billing", give_up_on = [502] }}
        destinations.audit.url = "{app.url}/audit"
        routes = [
            {{ source = "kyc", to = "billing" }},
            {{ source = "kyc", to = "audit" }},
            {{ source = "returns", to = "audit" }},
        ]
    """)
    return stack


@pytest.fixture(scope="module")
def keys(stack):
    """Sets the stack's keys up as docs/deploying.md says, and gives the destinations'."""
    stack.pokea("secret", "add", "kyc", stdin=MYAZA_KEY + "\n")
    stack.pokea("secret", "add", "returns", stdin=ALKAX_KEY + "\r\n")
    generated = (stack.pokea.json("secret", "add", n, "--generate") for n in ("billing", "audit"))
    return {added["name"]: added["key"] for [added] in generated}


def test_after_a_replay_each_event_that_was_given_up_has_arrived_once(stack, app, keys):
    pokea = stack.pokea

    def listed(state):
        return {event["id"] for event in pokea.json("events", "list", "--state", state)}

    def arrivals(id):
        return sorted(delivery.path for delivery in app.deliveries(id))

    app.answers["/billing"] = (502, b"")
    webhooks = [myaza(data=n) for n in range(12)]
    ids = {webhook.id for webhook in webhooks}
    for webhook in webhooks:
        assert webhook.send(stack.url("kyc")).status_code == 200
    stack.sweep_until(lambda: listed("dead") == ids, "the events to die")

    [status] = pokea.json("status")
    assert status["destinations"]["billing"]["dead"]["count"] == 12
    assert status["destinations"]["audit"]["dead"]["count"] == 0
    assert "502" in pokea("events", "show", webhooks[0].id)

    del app.answers["/billing"]
    assert len(pokea.json("events", "replay", "--state", "dead", "--dry-run")) == 12
    assert listed("dead") == ids
    pokea("events", "replay", "--state", "dead", "--yes")
    stack.sweep_until(lambda: listed("done") >= ids, "the replay to end")
    assert pokea.json("events", "replay", "--yes") == []

    for webhook in webhooks:
        assert arrivals(webhook.id) == ["/audit", "/billing"]
        attempts = [a for a in app.attempts(webhook.id) if a.path == "/billing"]
        assert len({attempt.headers["idempotency-key"] for attempt in attempts}) == 1
        assert attempts[-1].body == webhook.body
        Verifier(keys["billing"]).verify(attempts[-1].body, attempts[-1].headers)


@pytest.mark.usefixtures("keys")
def test_a_held_variant_is_delivered_once_it_is_released(stack, app):
    first = alkax(data="first")
    variant = alkax(data="corrected", id=first.id)
    assert first.send(stack.url("returns")).status_code == 200
    assert variant.send(stack.url("returns")).status_code == 409
    stack.pokea.wait_for(first.id, "done", "held")

    stack.pokea("events", "release", first.id, "--yes")
    stack.pokea.wait_for(first.id, "done", "done")
    assert [delivery.body for delivery in app.deliveries(first.id)] == [first.body, variant.body]


@pytest.mark.usefixtures("keys")
def test_an_erasure_clears_the_table_and_the_bucket_and_a_resend_restores_nothing(stack, app):
    aws, outputs = stack.emulator, stack.outputs
    filler = b64encode(random.Random(5).randbytes(90_000)).decode()
    small, large = (alkax(data={"person": "ERASE-ME", "more": more}) for more in ("", filler))

    def copies():
        objects = aws.s3.list_objects_v2(Bucket=outputs["Bucket"]).get("Contents", [])
        stored = [aws.s3.get_object(Bucket=outputs["Bucket"], Key=o["Key"]) for o in objects]
        items = aws.dynamodb.scan(TableName=outputs["Table"])["Items"]
        return repr([items, [reply["Body"].read() for reply in stored]]).count("ERASE-ME")

    for webhook in (small, large):
        assert webhook.send(stack.url("returns")).status_code == 200
        stack.pokea.wait_for(webhook.id, "done")
    assert copies() >= 2

    stack.pokea("events", "erase", "--where", "/data/person=ERASE-ME", "--yes")
    assert copies() == 0

    for webhook in (small, large):
        assert webhook.send(stack.url("returns")).headers["pokea-outcome"] == "duplicate"
        assert len(app.deliveries(webhook.id)) == 1
    eventually(lambda: copies() == 0, "the resent body to be discarded")


@pytest.mark.usefixtures("keys")
def test_doctor_can_make_every_check_and_finds_a_stopped_sweeper(stack):
    def errors():
        report = stack.pokea.run("doctor", "--json").stdout
        assert "cannot check" not in report
        findings = map(json.loads, report.splitlines())
        return {finding["check"] for finding in findings if finding["level"] == "error"}

    before = errors()
    stack.emulator.events.disable_rule(Name=stack.outputs["SweepRule"])
    assert errors() - before == {"schedule"}
