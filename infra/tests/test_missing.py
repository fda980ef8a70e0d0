"""A wrong key, an endpoint that is unreachable and a silent sender, under dev and on a stack."""

import json

import pytest

from harness.checkout import ROOT
from harness.inboxes import DataFolder, Deployment
from harness.released import Version
from harness.sender_apis import CLIENT_ID, STRIPE_API_KEY, STRIPE_KEY, SenderApis
from harness.senders import ALKAX_KEY, alkax
from harness.stack import DESTINATION_KEY
from harness.wait import eventually

PRINTED = {"Refused": "refused", "Silent": "silent", "CaughtUp": "caught up"}
PRINTED |= {"CatchUpFailed": "catch-up:"}


@pytest.fixture(scope="module")
def apis():
    with SenderApis() as apis:
        yield apis


@pytest.fixture(scope="module", params=["folder", "stack"])
def inbox(request, app, apis, binaries, tmp_path_factory):
    config = f"""
        environment = "production"
        destinations.app.url = "{app.url}"
        routes = [
            {{ source = "returns", to = "app" }},
            {{ source = "payments", to = "app" }},
            {{ source = "code", to = "app" }},
        ]
        sources.returns = {{ scheme = "alkax", quarantine = "24h" }}
        sources.quiet = {{ scheme = "alkax", expect_every = "20s" }}

        [sources.payments]
        scheme = "stripe"
        catch_up = {{ secret = "stripe-api", url = "{apis.url}", every = "1s" }}

        [sources.code]
        scheme = "github"

        [sources.code.catch_up]
        secret = "app-key"
        url = "{apis.url}"
        path = "app/hook"
        issuer = "{CLIENT_ID}"
        every = "1s"
    """
    for record in (apis.events, apis.deliveries, app.requests):
        record.clear()
    if request.param == "folder":
        inbox = DataFolder(tmp_path_factory.mktemp("missing"), config)
    else:
        inbox = Deployment(request.getfixturevalue("new_stack")("missing"), config)
    with inbox.running(Version(ROOT, binaries)):
        keys = {"app": DESTINATION_KEY, "payments": STRIPE_KEY, "quiet": ALKAX_KEY}
        for name, key in (keys | {"returns": "mistyped", "stripe-api": "revoked"}).items():
            inbox.pokea("secret", "add", name, stdin=key)
        yield inbox


def wait_for_alarm(inbox, metric, at_least=1, **dimensions):
    """On a stack, for the metric that the alarm watches. Under dev, for its lines."""

    def is_raised():
        if isinstance(inbox, DataFolder):
            lines = inbox.project.log.read_text().splitlines()
            return sum(PRINTED[metric] in line for line in lines) >= at_least
        wanted = ("Pokea", metric, {"Stack": inbox.stack.name, **dimensions})
        return sum(it[3] for it in inbox.stack.metrics() if it[:3] == wanted) >= at_least

    inbox.wait_until(is_raised, f"the alarm on {metric}")


def arrivals(inbox, source):
    return inbox.pokea.json("status")[0]["arrivals"]["sources"][source]


def assert_delivered_once(inbox, app, ids):
    inbox.wait_until(lambda: all(map(app.deliveries, ids)), "every delivery")
    assert [len(app.attempts(id)) for id in ids] == [1] * len(ids)


def test_events_that_met_a_wrong_key_are_recovered(inbox, app):
    webhooks = [alkax(data={"person": f"user-{n}"}) for n in range(21)]
    assert {it.send(inbox.url("returns")).status_code for it in webhooks} == {401}
    wait_for_alarm(inbox, "Refused", at_least=5, Reason="signature")
    eventually(lambda: arrivals(inbox, "returns")["quarantined"] == 21, "all to be kept")
    assert "refusing" in inbox.pokea("status")
    doctor = inbox.pokea.run("doctor")
    assert doctor.returncode == 1
    assert 'source "returns" has refused' in doctor.stdout

    erased = webhooks.pop()
    inbox.pokea("events", "erase", "--where", "/data/person=user-20", "--yes")
    added = inbox.pokea.run("secret", "add", "returns", stdin=ALKAX_KEY)
    assert "20 requests in quarantine" in added.stderr
    assert "pokea recover returns" in added.stderr
    webhooks[0].send(inbox.url("returns"))
    summary = "19 recovered, 1 duplicate, 0 still refused, 0 not kept for lack of room.\n"
    assert inbox.pokea("recover", "returns") == summary
    assert_delivered_once(inbox, app, [it.id for it in webhooks])
    assert not app.attempts(erased.id)
    assert not arrivals(inbox, "returns")["refusing"]


def test_events_whose_webhooks_never_came_are_caught_up(inbox, app, apis):
    history = [apis.stripe_event(age=3600 - 60 * minute) for minute in range(50)]
    wait_for_alarm(inbox, "CatchUpFailed")
    inbox.wait_until(lambda: arrivals(inbox, "payments")["catch_up_failure"], "the cause")
    inbox.pokea("secret", "add", "stripe-api", stdin=STRIPE_API_KEY)
    inbox.pokea("secret", "add", "app-key", stdin=apis.app_pem)

    first = apis.stripe_event()
    first.send(inbox.url("payments"))
    missed, guid = [apis.stripe_event() for _ in range(5)], apis.failed_delivery()
    wait_for_alarm(inbox, "CaughtUp", at_least=6)
    assert missed[0].send(inbox.url("payments")).headers["pokea-outcome"] == "duplicate"
    assert_delivered_once(inbox, app, [guid, first.id, *(it.id for it in missed)])
    if isinstance(inbox, Deployment):
        assert "BatchGetItem" in {call.operation for call in inbox.stack.proxy["sweep"].calls}
    assert app.wait_for(guid).headers["x-github-event"] == "push"
    assert app.wait_for(missed[0].id).headers["pokea-caught-up"] == "true"

    [dry] = inbox.pokea.json("catch-up", "payments", "--since", "2h", "--dry-run")
    assert (dry["listed"], dry["known"], dry["by_type"]) == (56, 6, {"invoice.paid": 50})
    assert not any(app.attempts(it.id) for it in history)
    assert "50  were taken in" in inbox.pokea("catch-up", "payments", "--since", "2h")
    assert_delivered_once(inbox, app, [it.id for it in history])


def test_a_silent_source_is_named_until_its_next_event(inbox):
    if isinstance(inbox, DataFolder):
        told, name = inbox.project.log.read_text, "quiet"
    else:
        told, name = subscribe_to_alarms(inbox.stack), 'source "quiet" has had no event'
    alkax().send(inbox.url("quiet"))
    inbox.wait_until(lambda: arrivals(inbox, "quiet")["last_accepted"], "its first event")

    inbox.wait_until(lambda: arrivals(inbox, "quiet")["silent"], "the silence")
    wait_for_alarm(inbox, "Silent")
    assert 'source "quiet" has been silent' in inbox.pokea.run("doctor").stdout
    inbox.wait_until(lambda: name in told(), "its name")

    def has_ended():
        alkax().send(inbox.url("quiet"))
        return "no longer silent" in told().rpartition("no event for")[2]

    inbox.wait_until(has_ended, "the end")


def subscribe_to_alarms(stack):
    """Returns what gives all that the topic has been told since."""
    sqs, sns, messages = stack.emulator.sqs, stack.emulator.sns, []
    allow = {"Effect": "Allow", "Principal": "*", "Action": "sqs:SendMessage", "Resource": "*"}
    policy = {"Policy": json.dumps({"Statement": [allow]})}
    url = sqs.create_queue(QueueName="alarms", Attributes=policy)["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]
    topic, raw = stack.outputs["AlarmTopic"], {"RawMessageDelivery": "true"}
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn["QueueArn"], Attributes=raw)

    def told():
        for message in sqs.receive_message(QueueUrl=url).get("Messages", []):
            messages.append(message["Body"])
            sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
        return "\n".join(messages)

    return told
