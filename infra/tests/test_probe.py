"""`pokea doctor --probe`: all holds on a sound stack, and each probe finds its own fault."""

import json
import re
import time
from contextlib import contextmanager

import pytest

from harness.loopback import Handler, Server, http
from harness.senders import myaza
from harness.stack import plain_config
from harness.wait import eventually

BODIES = {"bom", "crlf", "nul", "charset", "cloudevents", "form", "no_type", "binary", "gzip"}
LARGEST = {"largest_json", "largest_binary", "largest_non_ascii"}
OTHERS = {"cold_start", "answer_time", "duplicate", "refusal", "retry", "cleanup"}


class Gateway(Server):
    """A relay that is the stack's Endpoint. `fault` can change a request, and its answer."""

    def __init__(self):
        self.upstream, self.paths = "", []
        self.fault = lambda headers, body, forward: forward(body)
        super().__init__(Relay)


class Relay(Handler):
    def do_POST(self):
        self.server.paths.append(self.path)
        headers = {k.lower(): v for k, v in self.headers.items()}
        del headers["host"], headers["content-length"]

        def forward(body):
            answer = http.post(self.server.upstream + self.path, content=body, headers=headers)
            kept = {k: v for k, v in answer.headers.items() if k.startswith("pokea-")}
            return answer.status_code, kept

        self.reply(*self.server.fault(headers, self.read_body(), forward))


@pytest.fixture(scope="module")
def gateway():
    with Gateway() as gateway:
        yield gateway


def deploy_behind(gateway, stack, app, **parameters):
    path = stack.folder / "template.yaml"
    endpoint = f"  Endpoint:\n    Value: {gateway.url}\n  RealEndpoint:\n"
    path.write_text(path.read_text().replace("  Endpoint:\n", endpoint))
    stack.deploy(plain_config(app.url), **parameters)
    stack.set_keys()
    real = stack.emulator.source_url(stack.outputs["RealEndpoint"], "")
    gateway.upstream = real.removesuffix("/webhooks/")


@pytest.fixture(scope="module")
def stack(new_stack, app, gateway):
    stack = new_stack("probed")
    deploy_behind(gateway, stack, app)
    return stack


@contextmanager
def replaced(owner, name, value):
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def probe(stack, wait="3m"):
    done = stack.pokea.run("doctor", "--probe", "--json", "--wait", wait)
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    assert findings[-1]["check"] == "cleanup", done.stderr
    assert done.returncode == any(it["level"] == "error" for it in findings)
    return {it["check"]: it for it in findings}


def failing(findings):
    """The probes that did not pass, apart from the two whose result depends on the machine."""
    judged = (BODIES | LARGEST | OTHERS) - {"cold_start", "answer_time"}
    return {check for check in judged if findings[check]["level"] != "ok"}


def stored(stack):
    items = stack.emulator.dynamodb.scan(TableName=stack.outputs["Table"])["Items"]
    objects = stack.emulator.s3.list_objects_v2(Bucket=stack.outputs["Bucket"]).get("Contents", [])
    return [it for it in items if it["pk"]["S"].startswith("probe")] + objects


def test_all_holds_on_a_sound_stack_and_nobody_notices(stack, app):
    findings = probe(stack)
    # MiniStack's HTTP API changes a gzip body that is labelled as JSON.
    assert failing(findings) == {"gzip"}, findings
    assert (app.requests, stored(stack), stack.pokea.json("events", "list")) == ([], [], [])
    counted = {name for _, name, _, value in stack.metrics() if value}
    assert counted <= {"Swept"}
    # A busy machine can upset one measurement.
    eventually(
        lambda: findings["answer_time"]["level"] == "ok" or findings.update(probe(stack)),
        "a quick answer",
        600,
    )
    assert "after one write" in findings["answer_time"]["message"]


def test_only_an_operator_can_start_a_run_and_its_address_ends_with_it(stack, gateway):
    for path in (gateway.paths[-1], "/webhooks/PROBE/" + "0" * 32, "/webhooks/PROBE/x"):
        assert myaza().send(gateway.upstream + path).status_code == 404
    assert stored(stack) == []


def test_a_gateway_that_changes_bodies_or_statuses_is_found(stack, gateway):
    def careless(headers, body, forward):
        kind = headers.get("content-type", "")
        if len(body) > 1_000_000:
            return 413, {}
        if "content-encoding" in headers:
            body = b"{}"
        elif kind != "application/json":
            body = body.decode("latin-1").replace("+", " ").encode()
        status, kept = forward(re.sub(rb"\xef\xbb\xbf|\r|\0", b"", body))
        is_forged = headers["webhook-id"].startswith("refusal")
        return (200 if is_forged else status), kept

    with replaced(gateway, "fault", careless):
        findings = probe(stack)
    assert failing(findings) == BODIES | LARGEST | {"refusal"}
    assert "FrontDoor=rest" in findings["bom"]["help"]
    assert "413" in findings["largest_json"]["message"]
    assert findings["gzip"]["level"] == "warning"


def test_a_slow_start_and_an_answer_that_waits_for_the_queue_are_found(stack, gateway):
    calls = stack.proxy["receive"].calls

    def sent():
        return sum(call.operation == "SendMessage" for call in calls)

    def slow(headers, body, forward):
        before = sent()
        status, kept = forward(body)
        label = headers["webhook-id"].split("-")[0]
        if label == "cold_start" and status == 200:
            time.sleep(3)
            kept["pokea-probe-report"] = kept["pokea-probe-report"].replace("false", "true")
        elif label == "timed" and status == 200:
            eventually(lambda: sent() > before, "the function's later work")
        return (status, kept) if len(body) < 1_000_000 else (413, {})

    with replaced(gateway, "fault", slow):
        findings = probe(stack)
    assert "only 3 s" in findings["cold_start"]["help"]
    assert "only after the function's later work" in findings["answer_time"]["message"]


def test_a_table_that_forgets_and_a_queue_that_loses_retries_are_found(stack, gateway):
    def forgetful(headers, body, forward):
        for item in stored(stack):
            if "pk" in item and "duplicate-" in str(item):
                key = {name: item[name] for name in ("pk", "sk")}
                stack.emulator.dynamodb.delete_item(TableName=stack.outputs["Table"], Key=key)
        return forward(body)

    lost = {"sqs:SendMessage": (200, b"{}")}
    with replaced(gateway, "fault", forgetful), replaced(stack.proxy["worker"], "canned", lost):
        findings = probe(stack, wait="10s")
    assert "was taken for a new event" in findings["duplicate"]["message"]
    assert findings["retry"]["level"] == "error"
    assert stored(stack) == []


def test_a_function_that_cannot_write_is_named_and_raises_no_alarm(stack):
    refusal = (400, b'{"__type": "ValidationException"}')
    with replaced(stack.proxy["receive"], "canned", {"dynamodb:PutItem": refusal}):
        table = stack.pokea.run("doctor", "--probe").stdout
    assert re.search(r"event +error +a plain event: was answered 503", table)
    assert '"ProbeFault":1' in stack.log("receive")
    assert "Fault" not in {name for _, name, _, _ in stack.metrics()}


def test_a_rest_api_also_passes_invalid_text(new_stack, app):
    stack = new_stack("probed-rest")
    # MiniStack cannot associate a web ACL, and does not know CloudFormation's escape for a slash.
    path = stack.folder / "template.yaml"
    text = re.sub(r"  WebAclAssociation:\n(    .*\n)+", "", path.read_text())
    with Gateway() as gateway:
        path.write_text(text.replace("*~1*", "*/*"))
        deploy_behind(gateway, stack, app, FrontDoor="rest", SetGatewayLogRole="true")
        findings = probe(stack)
        assert (failing(findings), findings["invalid_text"]["level"]) == (set(), "ok")

        gateway.fault = lambda _, body, forward: forward(body.decode(errors="replace").encode())
        assert probe(stack)["invalid_text"]["level"] == "error"
