"""Each kind of destination, reconciliation and the outbox, under the worker's real role."""

import io
import json
import random
import zipfile
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest
from standardwebhooks import Webhook as Verifier

from harness.limits import around
from harness.senders import alkax, myaza, new_id
from harness.stack import DESTINATION_KEY
from harness.wait import eventually

CONFIG = """
environment = "production"
sources.kyc.scheme = "myaza"
sources.returns.scheme = "alkax"
routes = [
    { source = "kyc", types = ["all.*", "ungranted"], to = "app" },
    { source = "kyc", types = ["all.*"], to = "queue" },
    { source = "kyc", types = ["all.*"], to = "fifo" },
    { source = "kyc", types = ["all.*"], to = "bus" },
    { source = "kyc", types = ["all.*", "function.*"], to = "function" },
    { source = "kyc", types = ["shaped"], to = "queue", transform = '"x" * .data' },
    { source = "kyc", types = ["ungranted"], to = "ungranted" },
    { source = "kyc", types = ["checked"], to = "app", reconcile = RECONCILE },
    { source = "returns", to = "ledger", reconcile = RECONCILE },
]

[destinations]
app = { url = "APP/hooks", headers.x-api-key.secret = "app-token" }
queue.sqs = "QUEUE"
fifo.sqs = "FIFO"
bus.eventbridge = "BUS"
function = { lambda = "FUNCTION", timeout = "60s", retries = [] }
ungranted = { sqs = "UNGRANTED", retries = [] }
refunds.url = "APP/refunds"

[destinations.ledger]
handler = "alkax-refund"
settings.return_id = "/data/id"
settings.authorised_field = "/status"
settings.authorised_values = [7]
settings.refund_to = "refunds"
"""

FUNCTION = """
import json, pathlib

def handle(message, context):
    if message["type"] == "function.fails":
        raise RuntimeError("the destination's own failure")
    pathlib.Path(FOLDER, message["id"]).write_text(json.dumps(message))
"""


class Queue:
    def __init__(self, emulator, name, **attributes):
        self.sqs = emulator.sqs
        self.url = self.sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
        reply = self.sqs.get_queue_attributes(QueueUrl=self.url, AttributeNames=["QueueArn"])
        self.arn = reply["Attributes"]["QueueArn"]

    def take(self):
        def receive():
            return self.sqs.receive_message(QueueUrl=self.url).get("Messages")

        [message] = eventually(receive, f"a message on {self.arn}")
        self.sqs.delete_message(QueueUrl=self.url, ReceiptHandle=message["ReceiptHandle"])
        return json.loads(message["Body"])


class Services:
    """The user's own queues, bus and function."""

    def __init__(self, emulator, folder):
        self.folder = folder
        self.queue = Queue(emulator, "destination")
        self.fifo = Queue(emulator, "destination.fifo", FifoQueue="true")
        self.ungranted = Queue(emulator, "ungranted")
        self.behind_bus = Queue(emulator, "behind-bus")

        self.bus = emulator.events.create_event_bus(Name="destination")["EventBusArn"]
        rule = {"EventBusName": "destination"}
        emulator.events.put_rule(Name="kyc", EventPattern='{"source": ["pokea.kyc"]}', **rule)
        targets = [{"Id": "queue", "Arn": self.behind_bus.arn}]
        emulator.events.put_targets(Rule="kyc", Targets=targets, **rule)

        package = io.BytesIO()
        with zipfile.ZipFile(package, "w") as archive:
            archive.writestr("app.py", FUNCTION.replace("FOLDER", repr(str(folder))))
        trust = {
            "Effect": "Allow",
            "Action": "sts:AssumeRole",
            "Principal": {"Service": "lambda.amazonaws.com"},
        }
        role = emulator.iam.create_role(
            RoleName="destination", AssumeRolePolicyDocument=json.dumps({"Statement": [trust]})
        )
        self.function = emulator.functions.create_function(
            FunctionName="destination",
            Runtime="python3.12",
            Handler="app.handle",
            Role=role["Role"]["Arn"],
            Timeout=60,
            Code={"ZipFile": package.getvalue()},
        )["FunctionArn"]


@pytest.fixture(scope="module")
def services(emulator, tmp_path_factory):
    return Services(emulator, tmp_path_factory.mktemp("invocations"))


@pytest.fixture(scope="module")
def stack(new_stack, app, services):
    config = CONFIG
    header = 'headers.authorization = { secret = "api", prefix = "Bearer " }'
    for name, value in {
        "RECONCILE": '{ url = "APP/state/{/data/id}", ' + header + " }",
        "APP": app.url,
        "QUEUE": services.queue.arn,
        "FIFO": services.fifo.arn,
        "UNGRANTED": services.ungranted.arn,
        "BUS": services.bus,
        "FUNCTION": services.function,
    }.items():
        config = config.replace(name, value)
    stack = new_stack("destinations")
    stack.deploy(
        config,
        DestinationQueueArns=f"{services.queue.arn},{services.fifo.arn}",
        DestinationBusArns=services.bus,
        DestinationFunctionArns=services.function,
    )
    keys = {"app": DESTINATION_KEY, "refunds": DESTINATION_KEY}
    stack.set_keys(destinations=keys | {"app-token": "the-token", "api": "the-api-key"})
    return stack


def to_every_destination(stack, app, services, webhook):
    """The message that each AWS service got."""
    assert webhook.send(stack.url("kyc")).status_code == 200
    stack.pokea.wait_for(webhook.id, "done")
    [delivery] = app.deliveries(webhook.id)
    assert delivery.body == webhook.body
    assert delivery.headers["x-api-key"] == "the-token"
    on_bus = services.behind_bus.take()
    assert on_bus["detail-type"] == webhook.headers["X-Myaza-Event"]
    return {
        "queue": services.queue.take(),
        "fifo": services.fifo.take(),
        "bus": on_bus["detail"],
        "function": json.loads((services.folder / webhook.id).read_text()),
    }


def test_one_event_reaches_each_kind_of_destination_under_a_key_of_its_own(stack, app, services):
    webhook = myaza("all.small", {"name": "Zuri 🦀 \uffff"})
    messages = to_every_destination(stack, app, services, webhook).values()
    for message in messages:
        assert message["event"] == json.loads(webhook.body)
        assert (message["source"], message["id"]) == ("kyc", webhook.id)
    assert len({message["idempotency_key"] for message in messages}) == 4


def test_a_body_too_large_for_a_service_goes_by_reference(stack, app, services):
    webhook = myaza("all.large", b64encode(random.Random(3).randbytes(1_500_000)).decode())
    messages = to_every_destination(stack, app, services, webhook)
    assert messages.pop("function")["event"] == json.loads(webhook.body)
    for message in messages.values():
        assert "event" not in message
        place = message["event_s3"]
        stored = stack.emulator.s3.get_object(Bucket=place["bucket"], Key=place["key"])
        assert stored["Body"].read() == webhook.body


def padded(event_type, size):
    """An event that adds `size` bytes to a message, in which U+FFFF takes six."""
    id, data = new_id(), "\uffff" * (size // 6) + "x" * (size % 6)
    body = f'{{"id":"{id}","event":"{event_type}","data":"{data}"}}'
    return myaza(event_type, id=id, body=body.encode())


def size_of(message):
    return len(json.dumps(message, separators=(",", ":")))


@pytest.mark.parametrize(
    ("limit", "names"), [(250_000, ["queue", "fifo", "bus"]), (6_000_000, ["function"])]
)
def test_a_message_holds_its_body_up_to_the_services_limit(stack, app, services, limit, names):
    empty = to_every_destination(stack, app, services, padded("all.sized", 0))
    # No body is large enough for ten times Lambda's limit.
    for size, fits in around(limit)[: 3 if "queue" in names else 2]:
        webhook = padded("all.sized", size - size_of(empty[names[0]]))
        messages = to_every_destination(stack, app, services, webhook)
        for message in (messages[name] for name in names):
            assert (size_of(message) == limit, "event_s3" in message) == (fits, not fits)


def test_a_transforms_result_that_overfills_a_message_is_dead(stack, services):
    assert myaza("shaped", 1).send(stack.url("kyc")).status_code == 200
    rest = size_of(services.queue.take()) - 1
    for size, fits in around(250_000):
        webhook = myaza("shaped", size - rest)
        assert webhook.send(stack.url("kyc")).status_code == 200
        stack.pokea.wait_for(webhook.id, "done" if fits else "dead")
        if fits:
            assert size_of(services.queue.take()) == size
        else:
            assert "transform_limit" in stack.pokea("events", "show", webhook.id, "--json")


def test_a_function_that_fails_has_not_been_delivered_to(stack):
    webhook = myaza("function.fails")
    assert webhook.send(stack.url("kyc")).status_code == 200
    stack.pokea.wait_for(webhook.id, "dead")


def test_the_worker_may_use_only_the_arns_in_its_parameters(stack, app, services):
    webhook = myaza("ungranted")
    assert webhook.send(stack.url("kyc")).status_code == 200
    stack.pokea.wait_for(webhook.id, "dead")
    assert len(eventually(lambda: app.deliveries(webhook.id), "the other destination")) == 1

    [denied] = [call for call in stack.proxy["worker"].calls if call.denial]
    assert denied.operation == "SendMessage"
    stack.proxy["worker"].calls.remove(denied)


def test_an_event_that_no_route_takes_rests_as_unrouted(stack):
    webhook = myaza("never.heard.of")
    assert webhook.send(stack.url("kyc")).status_code == 200
    stack.pokea.wait_for(webhook.id, "unrouted")


def test_a_reconciled_event_waits_for_the_state_and_arrives_with_it(stack, app):
    path = "/state/a%2F..%2Fb%3Fc"
    app.answers[path] = (503, b"")
    webhook = myaza("checked", {"id": "a/../b?c"})
    assert webhook.send(stack.url("kyc")).status_code == 200
    [fetch, *_] = eventually(lambda: [r for r in app.requests if r.path == path], "the fetch")
    assert (fetch.method, fetch.headers["authorization"]) == ("GET", "Bearer the-api-key")
    assert app.attempts(webhook.id) == []

    app.answers[path] = (200, b'{"status": "approved"}')
    [delivery] = stack.sweep_until(lambda: app.deliveries(webhook.id), "the delivery")
    message = Verifier(DESTINATION_KEY).verify(delivery.body, delivery.headers)
    assert message.pop("fetched_at")
    assert message == {"event": json.loads(webhook.body), "state": {"status": "approved"}}


def test_a_return_is_refunded_once_and_only_when_its_state_authorises_it(stack, app):
    def handle(*webhooks):
        with ThreadPoolExecutor() as senders:
            answers = senders.map(lambda webhook: webhook.send(stack.url("returns")), webhooks)
            assert {answer.status_code for answer in answers} == {200}
        for webhook in webhooks:
            stack.pokea.wait_for(webhook.id, "done")

    app.answers["/state/ret_1"] = (200, b'{"status": 1}')
    handle(alkax("return.received", {"id": "ret_1"}))
    assert stack.pokea.states("refund:ret_1") == []

    app.answers["/state/ret_1"] = (200, b'{"status": 7}')
    handle(*(alkax("return.updated", {"id": "ret_1"}) for _ in range(4)))
    stack.pokea.wait_for("refund:ret_1", "done")
    [refund] = [request for request in app.requests if request.path == "/refunds"]
    assert json.loads(refund.body)["return_id"] == "ret_1"


def test_an_event_for_a_bus_that_does_not_exist_waits_for_it(new_stack, emulator):
    arn = "arn:aws:events:us-east-1:000000000000:event-bus/later"
    stack = new_stack("missing-bus")
    stack.deploy(
        f"""
environment = "production"
sources.kyc.scheme = "myaza"
destinations.bus = {{ eventbridge = "{arn}", retries = ["1s"] }}
routes = [{{ source = "kyc", to = "bus" }}]
""",
        DestinationBusArns=arn,
    )
    stack.set_keys()
    webhook = myaza()
    assert webhook.send(stack.url("kyc")).status_code == 200
    stack.pokea.wait_for(webhook.id, "dead")
    assert "ResourceNotFoundException" in stack.pokea("events", "show", webhook.id)

    emulator.events.create_event_bus(Name="later")
    stack.pokea("events", "replay", webhook.id, "--yes")
    stack.sweep_until(lambda: stack.pokea.states(webhook.id) == ["done"], "the replay")
