"""Each metric that an alarm or the dashboard watches is one that the functions really print."""

import json

import pytest

from harness import template
from harness.proxy import down
from harness.senders import alkax, myaza
from harness.wait import eventually


def status_update(**fields):
    body = {"verificationId": "ver_1", "status": "approved", **fields}
    return myaza("verification.status_updated", body=json.dumps(body).encode())


def total(stack, name, dimensions):
    metrics = stack.metrics()
    return sum(m[3] for m in metrics if m[:3] == ("Pokea", name, dimensions))


@pytest.fixture(scope="module")
def troubled(new_stack, app):
    """A stack to which everything has happened."""
    stack = new_stack("troubled")
    stack.deploy(f"""
        environment = "production"
        sources.kyc.scheme = "myaza"
        sources.returns.scheme = "alkax"
        destinations.app.url = "{app.url}/up"
        destinations.down = {{ url = "{app.url}/down", retries = ["1s", "1s"] }}
        routes = [
            {{ source = "kyc", to = "app" }},
            {{ source = "returns", types = ["doomed"], to = "down" }},
        ]
    """)
    app.answers["/down"] = (500, b"")
    assert myaza().post(stack.url("kyc")).status_code == 503
    stack.set_keys(destinations=dict.fromkeys(["app", "down"], "whsec_" + "a2V5" * 8))
    kyc, returns = stack.url("kyc"), stack.url("returns")

    newer = status_update(changedAt="2027-01-02T00:00:00Z")
    newer.send(kyc)
    app.wait_for(newer.id)
    older = status_update(changedAt="2027-01-01T00:00:00Z")
    repeated = newer.with_headers({"X-Myaza-Event-Id": "another"})
    for webhook in (newer, older, repeated, status_update(), myaza(keys=["wrong"])):
        webhook.send(kyc)
    unrouted = alkax(data=1)
    doomed = alkax("doomed")
    for webhook in (unrouted, alkax(data=2, id=unrouted.id), doomed):
        webhook.send(returns)
    # Once the destination counts as failing, its deliveries keep their attempts.
    stack.pokea.wait_for(doomed.id, "dead")

    # As if a later version had stored it, before a rollback.
    table, dynamodb = stack.outputs["Table"], stack.emulator.dynamodb
    from_the_future = myaza()
    with stack.proxy["receive"].breaking(down("sqs")):
        from_the_future.send(kyc)
        eventually(lambda: '"during":"enqueue"' in stack.log("receive"), "the enqueue to fail")
    for item in dynamodb.scan(TableName=table)["Items"]:
        if from_the_future.id in item["d"]["S"]:
            dynamodb.put_item(TableName=table, Item=item | {"f": {"N": "999"}})

    for _ in range(20):
        alkax("doomed").send(returns)
    return stack


def watched():
    alarms = template.resources("AWS::CloudWatch::Alarm").values()
    metrics = {
        (alarm["MetricName"], *((d["Name"], d["Value"]) for d in alarm["Dimensions"][1:]))
        for alarm in alarms
        if alarm["Namespace"] == "Pokea"
    }
    [dashboard] = template.resources("AWS::CloudWatch::Dashboard").values()
    for widget in json.loads(dashboard["DashboardBody"]["Fn::Sub"])["widgets"]:
        rows = widget["properties"].get("metrics", [])
        metrics |= {(row[1],) for row in rows if row[0] == "Pokea"}
    return sorted(metrics - {("CaughtUp",), ("CatchUpFailed",), ("Silent",)})  # In test_missing.py


@pytest.mark.parametrize("metric", watched(), ids=lambda metric: metric[0])
def test_trouble_raises_the_metric_above_zero(troubled, metric):
    name, *others = metric
    dimensions = {"Stack": troubled.name, **dict(others)}
    troubled.sweep_until(lambda: total(troubled, name, dimensions) > 0, f"{name} to rise")


def test_the_alarms_watch_their_own_stack():
    for alarm in template.resources("AWS::CloudWatch::Alarm").values():
        if alarm["Namespace"] == "Pokea":
            assert alarm["Dimensions"][0] == {"Name": "Stack", "Value": {"Ref": "AWS::StackName"}}
