"""AWS misbehaves between the real binaries and the emulator. No acknowledged event is lost."""

import random
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import get_args

import pytest

from harness.checkout import FUNCTIONS
from harness.proxy import Fault, down, once
from harness.senders import ALKAX_KEY, MYAZA_KEY, alkax, myaza
from harness.stack import DESTINATION_KEY, plain_config
from harness.wait import eventually

LARGE = b64encode(random.Random(1).randbytes(90_000)).decode()


def answered_503_in_time(webhook, url):
    """Every try is a 503. One is in time: the others may have been slowed by a busy machine."""

    def in_time():
        response = webhook.post(url)
        assert response.status_code == 503
        assert int(response.headers["retry-after"]) > 0
        return response.elapsed.total_seconds() < 2.5

    eventually(in_time, "a 503 within 2.5 s")


@pytest.mark.parametrize("fault", ["error", "reset", "stall", "throttle", "error_after_effect"])
def test_with_the_table_down_the_answer_is_503_and_the_senders_retry_succeeds(stack, app, fault):
    webhook = myaza()
    with stack.proxy["receive"].breaking(down("dynamodb", fault)):
        answered_503_in_time(webhook, stack.url("kyc"))
    assert webhook.send(stack.url("kyc")).status_code == 200
    stack.pokea.wait_for(webhook.id, "done")
    assert len(app.deliveries(webhook.id)) == 1


@pytest.mark.parametrize("fault", ["error", "stall", "throttle"])
def test_with_the_bucket_down_a_large_body_is_answered_503_and_not_recorded(stack, app, fault):
    webhook = myaza(data=LARGE)
    with stack.proxy["receive"].breaking(down("s3", fault)):
        answered_503_in_time(webhook, stack.url("kyc"))
    assert stack.pokea.states(webhook.id) == []
    assert webhook.send(stack.url("kyc")).status_code == 200
    assert app.wait_for(webhook.id).body == webhook.body


@pytest.mark.parametrize("fault", ["error", "stall"])
def test_with_the_secrets_down_an_unknown_key_is_answered_503_and_never_401(stack, fault):
    webhook = alkax(key="perhaps-added-a-moment-ago")
    with stack.proxy["receive"].breaking(down("secretsmanager", fault)):
        # Keys fetched in the last two seconds are still good enough for a 401.
        eventually(lambda: webhook.post(stack.url("returns")).status_code == 503, "a 503")
        answered_503_in_time(webhook, stack.url("returns"))


@pytest.mark.parametrize("fault", ["reset_after_effect", "error_after_effect"])
def test_a_retry_that_meets_its_own_put_still_delivers_once(stack, app, fault):
    webhook = alkax()
    with stack.proxy["receive"].breaking(once("PutItem", fault)):
        assert webhook.send(stack.url("returns")).status_code == 200
    stack.pokea.wait_for(webhook.id, "done")
    assert len(app.deliveries(webhook.id)) == 1


def test_with_the_queue_down_the_answer_is_200_and_the_scheduled_sweeper_delivers(stack, app):
    webhook = myaza()
    with stack.proxy["receive"].breaking(down("sqs")):
        assert webhook.send(stack.url("kyc")).status_code == 200
        eventually(lambda: app.deliveries(webhook.id), "the sweeper", seconds=400)
    assert '"during":"enqueue"' in stack.log("receive")
    stack.pokea.wait_for(webhook.id, "done")
    assert len(app.deliveries(webhook.id)) == 1


def test_garbage_in_the_queue_harms_no_other_message(stack, app):
    webhook = myaza()
    for body in ("not json", "{}", "[1]"):
        stack.emulator.sqs.send_message(QueueUrl=stack.outputs["QueueUrl"], MessageBody=body)
    assert webhook.send(stack.url("kyc")).status_code == 200
    assert app.wait_for(webhook.id).body == webhook.body


def test_through_a_storm_of_faults_every_acknowledged_event_arrives_under_one_key(stack, app):
    chance = random.Random(6)
    webhooks = [myaza(data=LARGE if n % 5 == 0 else n) for n in range(60)]

    def storm(_):
        return chance.choice(get_args(Fault)) if chance.random() < 0.3 else None

    def undelivered():
        return [webhook for webhook in webhooks if not app.deliveries(webhook.id)]

    with ExitStack() as faults, ThreadPoolExecutor(4) as senders:
        for function in FUNCTIONS:
            faults.enter_context(stack.proxy[function].breaking(storm))
        answers = senders.map(lambda webhook: webhook.send(stack.url("kyc")), webhooks)
        assert {answer.status_code for answer in answers} == {200}
    for function in ("receive", "worker"):
        assert {call.fault for call in stack.proxy[function].calls} >= set(get_args(Fault))

    stack.sweep_until(lambda: not undelivered(), "every event to arrive")
    for webhook in webhooks:
        deliveries = app.deliveries(webhook.id)
        assert {delivery.body for delivery in deliveries} == {webhook.body}
        assert len({delivery.headers["idempotency-key"] for delivery in deliveries}) == 1


def test_no_failure_logs_a_body_a_signature_or_a_key(new_stack, app):
    marker = "MARKER-7f3a"
    stack = new_stack("markers")
    stack.deploy(plain_config(f"{app.url}/echo"))
    app.answers["/echo"] = (500, marker.encode())
    sent = []

    def post(webhook, source="kyc"):
        sent.append(webhook.with_headers({"Authorization": marker, "Cookie": marker}))
        return sent[-1].post(f"{stack.url(source)}?token={marker}").status_code

    def until(status, webhook, source="kyc"):
        eventually(lambda: post(webhook, source) == status, f"a {status}")

    for broken in (f'{{"kyc": "{marker}', f'{{"kyc": [{{"key": 1, "{marker}": "{marker}"}}]}}'):
        secret = stack.outputs["SourceSecret"]
        stack.emulator.secrets.put_secret_value(SecretId=secret, SecretString=broken)
        until(503, myaza(data=marker))
    stack.set_keys()

    first = alkax(data=marker)
    until(200, first, "returns")
    until(409, alkax(data=[marker], id=first.id), "returns")
    until(400, alkax(data=marker).with_headers({"X-Alkax-Event-Id": "other"}), "returns")
    until(200, myaza(body=f"{{not json {marker}".encode()))
    until(200, myaza(data=marker + LARGE))
    until(401, myaza(data=marker, keys=["wrong"]))
    until(401, myaza(data=marker, age=4000))
    until(401, myaza(data=marker).with_headers({"X-Myaza-Signature-V2": marker}))
    until(404, myaza(data=marker), marker)
    until(413, replace(myaza(), body=marker.encode() * 300_000))
    for service in ("dynamodb", "s3"):
        with stack.proxy["receive"].breaking(down(service, "error_after_effect")):
            until(503, myaza(data=marker + LARGE))

    with stack.proxy["worker"].breaking(down("s3")):
        until(200, myaza(data=marker + LARGE))
        eventually(lambda: "S3 is unavailable" in stack.log("worker"), "the worker's fault")
    stack.emulator.sqs.send_message(QueueUrl=stack.outputs["QueueUrl"], MessageBody=marker)
    replies = ""
    for function in FUNCTIONS:
        name = stack.outputs[f"{function.title()}Function"]
        for event in (f'"{marker}"', f'{{"secret": ["{marker}"], "Records": "{marker}"}}'):
            reply = stack.emulator.functions.invoke(FunctionName=name, Payload=event)
            replies += reply["Payload"].read().decode()
    stack.sweep_until(lambda: "dead" in stack.pokea.states(first.id), "the event to die")

    output = stack.log() + replies
    assert first.id in output
    signatures = [
        w.headers.get("X-Alkax-Signature") or w.headers["X-Myaza-Signature-V2"] for w in sent
    ]
    signatures += [attempt.headers["webhook-signature"] for attempt in app.attempts(first.id)]
    # Base64 has three forms of any text, by where it starts.
    encoded = [b64encode(b"." * shift + marker.encode()).decode()[4:-4] for shift in range(3)]
    secrets = [marker, *encoded, MYAZA_KEY, ALKAX_KEY, DESTINATION_KEY[6:]]
    assert [text for text in secrets + [s[-32:] for s in signatures] if text in output] == []
