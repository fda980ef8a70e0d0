"""The limits that strain a function's memory, on a stack whose functions have their real sizes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.bodies import MAX_BODY
from harness.limits import KIB, MIB, around
from harness.loopback import Handler, Server
from harness.senders import MYAZA_KEY, myaza, new_id
from harness.stack import DESTINATION_KEY

SQS_BATCH = 10


class PaddedApi(Server):
    """Answers as Stripe's list of events would, with no events, in `size` bytes."""

    def __init__(self):
        self.size = 0
        super().__init__(PaddedList)


class PaddedList(Handler):
    def do_GET(self):
        # Many small values cost a parser the most memory.
        start, end = b'{"data":[],"has_more":false,"padding":[', b"{}]}"
        values = b"{}," * ((self.server.size - len(start + end)) // 3)
        body = (start + values + end).ljust(self.server.size)
        self.reply(200, {"content-type": "application/json"}, body)


@pytest.fixture(scope="module")
def api():
    with PaddedApi() as api:
        yield api


@pytest.fixture(scope="module")
def stack(new_stack, app, api):
    stack = new_stack("limits")
    # The first two expressions allocate until they are stopped.
    stack.deploy(f"""
        environment = "production"
        sources.kyc.scheme = "myaza"
        destinations.app = {{ url = "{app.url}", timeout = "60s", retries = [] }}
        routes = [
            {{ source = "kyc", types = ["parse"], to = "app", transform = "." }},
            {{ source = "kyc", types = ["grow"], to = "app", transform = "[.data[0]*range(99)]" }},
            {{ source = "kyc", types = ["plain"], to = "app" }},
        ]

        [sources.payments]
        scheme = "stripe"
        catch_up = {{ secret = "stripe-api", url = "{api.url}", every = "1s" }}
    """)
    stack.set_keys({"kyc": MYAZA_KEY}, {"app": DESTINATION_KEY})
    return stack


def webhook(event_type, data, size=MAX_BODY):
    id = new_id()
    body = f'{{"id":"{id}","event":"{event_type}","data":{data}}}'.encode().ljust(size)
    assert len(body) == size
    return myaza(event_type, id=id, body=body)


def send_together(stack, webhooks):
    """Holds the queue's messages back, so that one worker gets them all in one batch."""
    functions, mapping = stack.emulator.functions, stack.resource("WorkerFunctionQueue")
    functions.update_event_source_mapping(UUID=mapping, Enabled=False)
    with ThreadPoolExecutor(2) as pool:
        answers = pool.map(lambda it: it.send(stack.url("kyc")).status_code, webhooks)
        assert set(answers) == {200}
    functions.update_event_source_mapping(UUID=mapping, Enabled=True)


def test_a_batch_of_the_largest_bodies_is_delivered_and_one_byte_more_gets_413(stack, app):
    largest = [webhook("plain", n) for n in range(SQS_BATCH)]
    send_together(stack, largest)
    assert all(app.wait_for(it.id).body == it.body for it in largest)
    assert webhook("plain", 0, MAX_BODY + 1).send(stack.url("kyc")).status_code == 413


def test_a_batch_in_which_expressions_use_all_their_memory_ends_only_those_deliveries(stack, app):
    containers = "{}," * 300_000
    greedy = [
        webhook("parse", f"[{containers * 3}0]"),
        *(webhook("grow", f'["{"x" * MIB}",{containers}0]') for _ in range(2)),
    ]
    others = [webhook("plain", n) for n in range(SQS_BATCH - len(greedy))]
    send_together(stack, [*others[:3], *greedy, *others[3:]])
    for it in greedy:
        stack.sweep_until(lambda it=it: stack.pokea.states(it.id) == ["dead"], "the limit")
        assert "transform_limit" in stack.pokea("events", "show", it.id, "--json")
    assert all(app.wait_for(it.id) for it in others)


def test_the_sweeper_takes_an_answer_of_16_mib_from_a_senders_api_and_no_more(stack, api):
    stack.pokea("secret", "add", "stripe-api", stdin="rk_test_key")

    def failure():
        source = stack.pokea.json("status")[0]["arrivals"]["sources"]["payments"]
        return source["catch_up_failure"] or ""

    api.size = 160 * MIB
    stack.sweep_until(lambda: "too_large" in failure(), "ten times the limit to be refused")
    api.size = 16 * MIB
    stack.sweep_until(lambda: not failure(), "the largest answer to be taken")
    api.size += 1
    stack.sweep_until(lambda: "too_large" in failure(), "one byte more to be refused")
    api.size = 0


@pytest.mark.parametrize(("size", "fits"), around(64 * KIB)[:2])
def test_a_key_that_the_secret_has_no_room_for_is_refused(stack, size, fits):
    def stored():
        reply = stack.emulator.secrets.get_secret_value(SecretId=stack.outputs["SourceSecret"])
        return reply["SecretString"]

    def add_beside(filler):
        stack.set_keys({"kyc": MYAZA_KEY, "filler": "f" * filler}, {"app": DESTINATION_KEY})
        return stack.pokea.run("secret", "add", "payments", stdin="whsec_" + "k" * 32)

    # Each case starts with other keys, since keys that were just replaced look like a stale read.
    start = size // 2 + fits
    assert add_beside(start).returncode == 0
    done = add_beside(start + size - len(stored()))
    assert (done.returncode == 0, "whsec_" in stored()) == (fits, fits), done.stderr
    assert fits or "64 KiB" in done.stderr
