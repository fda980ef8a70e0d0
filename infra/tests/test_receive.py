"""What a sender meets, from the gateway to the destination."""

import json
import random
import time
from base64 import b64encode
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from standardwebhooks import Webhook as Verifier

from harness.bodies import MAX_BODY, ODD_BODIES
from harness.checkout import ROOT
from harness.loopback import http
from harness.senders import MYAZA_KEY, alkax, myaza, new_id
from harness.stack import DESTINATION_KEY, SOURCE_KEYS, plain_config
from harness.wait import eventually


def delivered_once(stack, app, webhook):
    """The event is done, and its one delivery had its exact bytes."""
    app.wait_for(webhook.id)
    stack.pokea.wait_for(webhook.id, "done")
    [delivery] = app.deliveries(webhook.id)
    assert delivery.body == webhook.body
    return delivery


def padded(size):
    """A Myaza event of exactly this size, which does not compress."""
    id = new_id()
    head = b'{"id":"%b","event":"verification.completed","data":"' % id.encode()
    filler = b64encode(random.Random(size).randbytes(size))[: size - len(head) - 2]
    return myaza(id=id, body=head + filler + b'"}')


@pytest.mark.parametrize(("source", "sender"), [("kyc", myaza), ("returns", alkax)])
def test_a_signed_event_is_answered_200_and_forwarded_as_a_standard_webhook(
    stack, app, source, sender
):
    webhook = sender()
    response = webhook.send(stack.url(source))
    assert (response.status_code, response.content) == (200, b"")

    delivery = delivered_once(stack, app, webhook)
    Verifier(DESTINATION_KEY).verify(delivery.body, delivery.headers)
    assert delivery.headers["idempotency-key"] == delivery.headers["webhook-id"]
    assert delivery.headers["pokea-environment"] == "production"
    assert delivery.headers["pokea-source"] == source
    assert delivery.headers["content-type"] == "application/json"
    senders = [name for name in delivery.headers if name.startswith(("x-myaza", "x-alkax"))]
    assert [name for name in senders if "signature" in name] == []
    assert webhook.id in (delivery.headers[name] for name in senders)


def test_one_changed_byte_is_answered_401(stack):
    webhook = myaza(data={"amount": 10})
    forged = replace(webhook, body=webhook.body.replace(b": 10", b": 90"))
    assert forged.send(stack.url("kyc")).status_code == 401
    assert stack.pokea.states(webhook.id) == []


@pytest.mark.parametrize("age", [400, -4000])
def test_a_request_outside_the_window_is_answered_401_even_if_it_asks_for_more(stack, age):
    webhook = myaza(age=age).with_headers({"X-Myaza-Replay-Window": "86400"})
    assert webhook.send(stack.url("kyc")).status_code == 401


def test_a_resend_with_a_new_delivery_id_has_its_effect_once(stack, app):
    first = myaza()
    assert first.send(stack.url("kyc")).status_code == 200
    app.wait_for(first.id)
    response = myaza(id=first.id).send(stack.url("kyc"))
    assert (response.status_code, response.headers["pokea-outcome"]) == (200, "duplicate")
    delivered_once(stack, app, first)


def test_both_keys_work_during_a_rotation_and_the_old_one_not_after_it(new_stack, app):
    stack = new_stack("rotation")
    stack.deploy(plain_config(app.url))

    def answer(*keys):
        return myaza(keys=keys).send(stack.url("kyc")).status_code

    without_keys = myaza().post(stack.url("kyc"))
    assert without_keys.status_code == 503
    assert "retry-after" in without_keys.headers

    old = {"key": MYAZA_KEY, "expires": "2999-01-01T00:00:00Z"}
    stack.set_keys({"kyc": [{"key": "the-new-key"}, old]})
    assert answer(MYAZA_KEY) == answer("the-new-key") == answer("other", "the-new-key") == 200

    stack.set_keys({"kyc": [{"key": "the-new-key"}, old | {"expires": "2020-01-01T00:00:00Z"}]})
    # A refusal makes the function that meets it fetch the keys again.
    eventually(lambda: answer("other") == answer(MYAZA_KEY) == 401, "the old key to be refused")
    assert answer("the-new-key") == 200


def test_a_key_added_two_seconds_ago_is_not_refused(stack):
    assert myaza().send(stack.url("kyc")).status_code == 200
    stack.set_keys(SOURCE_KEYS | {"kyc": ["just-added", MYAZA_KEY]})
    time.sleep(2)  # The promise itself: no 401 is based on keys older than this.
    assert myaza(keys=["just-added"]).send(stack.url("kyc")).status_code == 200


def test_32_racing_copies_are_accepted_once(stack, app):
    def race():
        webhook = alkax()
        with ThreadPoolExecutor(32) as pool:
            responses = list(pool.map(webhook.post, [stack.url("returns")] * 32))
        outcomes = [response.headers.get("pokea-outcome") for response in responses]
        assert {response.status_code for response in responses} <= {200, 503}
        assert outcomes.count("accepted") <= 1
        # On a busy machine the winner may have been answered 503, which proves too little.
        return webhook if "accepted" in outcomes and "duplicate" in outcomes else None

    delivered_once(stack, app, eventually(race, "a race whose winner is answered"))


@pytest.mark.parametrize(
    ("source", "sender", "status"), [("returns", alkax, 409), ("kyc", myaza, 200)]
)
def test_a_known_id_with_other_bytes_is_held_and_the_first_is_kept(
    stack, app, source, sender, status
):
    first = sender(data={"amount": 10})
    assert first.send(stack.url(source)).status_code == 200
    assert sender(data={"amount": 90}, id=first.id).send(stack.url(source)).status_code == status
    stack.pokea.wait_for(first.id, "done", "held")
    assert [delivery.body for delivery in app.deliveries(first.id)] == [first.body]


def test_header_and_body_that_disagree_on_the_id_are_answered_400(stack):
    webhook = alkax().with_headers({"X-Alkax-Event-Id": "another"})
    assert webhook.send(stack.url("returns")).status_code == 400


def test_a_body_of_3_mib_arrives_through_the_bucket(stack, app):
    webhook = padded(MAX_BODY)
    assert webhook.send(stack.url("kyc")).status_code == 200
    delivered_once(stack, app, webhook)
    objects = stack.emulator.s3.list_objects_v2(Bucket=stack.outputs["Bucket"])["Contents"]
    assert MAX_BODY in [stored["Size"] for stored in objects]


def test_one_byte_more_is_answered_413(stack):
    assert padded(MAX_BODY + 1).send(stack.url("kyc")).status_code == 413


def test_an_unknown_source_is_404_and_a_wrong_method_405(stack):
    assert myaza().send(stack.url("nobody")).status_code == 404
    for method in ("GET", "PUT", "DELETE"):
        response = http.request(method, stack.url("kyc"))
        assert (response.status_code, response.headers["allow"]) == (405, "POST")


@pytest.mark.parametrize(("body", "content_type"), ODD_BODIES.values(), ids=list(ODD_BODIES))
def test_an_odd_body_arrives_unchanged(stack, app, body, content_type):
    webhook = myaza(body=body).with_headers({"Content-Type": content_type})
    assert webhook.send(stack.url("kyc")).status_code == 200
    delivery = app.wait_for(webhook.id)
    assert (delivery.body, delivery.headers["content-type"]) == (body, content_type)


@pytest.mark.parametrize("path", ["kyc/", "kyc?a=%zz&b=%00&&="])
def test_an_odd_url_and_odd_headers_do_no_harm(stack, app, path):
    webhook = myaza()
    headers = [(name.upper(), value) for name, value in webhook.headers.items()]
    headers += [("Via", "one"), ("Via", "two")]
    assert replace(webhook, headers=headers).send(stack.url(path)).status_code == 200
    assert app.wait_for(webhook.id).body == webhook.body


@pytest.mark.parametrize("door", ["http-api", "rest-api", "function-url"])
@pytest.mark.parametrize("in_base64", [False, True])
def test_each_front_doors_event_is_understood(stack, app, door, in_base64):
    webhook = myaza(data="é\r\n")
    event = json.loads((ROOT / f"events/receive-{door}.json").read_text())
    event["headers"] = dict(webhook.headers)
    if "multiValueHeaders" in event:
        event["multiValueHeaders"] = {name: [value] for name, value in webhook.headers.items()}
    event["isBase64Encoded"] = in_base64
    event["body"] = (b64encode(webhook.body) if in_base64 else webhook.body).decode()

    eventually(lambda: stack.invoke("receive", event)["statusCode"] == 200, "a 200")
    assert app.wait_for(webhook.id).body == webhook.body


def test_a_flood_of_unsigned_requests_rarely_writes_or_fetches_the_keys(new_stack, app):
    stack = new_stack("flood")
    stack.deploy(plain_config(app.url))
    stack.set_keys()
    forged = [myaza(keys=["wrong"]) for _ in range(100)]
    forged += [replace(webhook, headers={}) for webhook in forged[:20]]
    assert forged[0].send(stack.url("kyc")).status_code == 401

    began = time.monotonic()
    with stack.proxy["receive"].watching() as calls:
        assert {webhook.send(stack.url("kyc")).status_code for webhook in forged} == {401}
    seconds = time.monotonic() - began

    operations = Counter(call.operation for call in calls)
    assert operations.keys() <= {"GetSecretValue", "GetItem", "PutItem"}
    assert operations["GetSecretValue"] <= 2 + seconds
    assert operations["PutItem"] <= 2 + seconds / 2
    assert stack.pokea.json("events", "list") == []
