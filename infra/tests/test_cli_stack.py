"""The command on a stack, with the operator's policy and nothing else."""

import base64
import json
from dataclasses import replace

from harness.proxy import StaleSecrets
from harness.senders import MYAZA_KEY, alkax, myaza
from harness.wait import eventually


def secret_text(stack, kind):
    secret = stack.emulator.secrets.get_secret_value(SecretId=stack.outputs[f"{kind}Secret"])
    return secret["SecretString"]


def doctor(stack):
    """The checks that are not well, and their levels."""
    findings = map(json.loads, stack.pokea.run("doctor", "--json").stdout.splitlines())
    return {(it["check"], it["level"]) for it in findings if it["level"] != "ok"}


def test_doctor_says_when_the_alarms_reach_nobody(stack, emulator):
    assert ("alarms", "warning") in doctor(stack)
    queue = emulator.sqs.create_queue(QueueName="on-call")["QueueUrl"]
    arn = emulator.sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])
    emulator.sns.subscribe(
        TopicArn=stack.outputs["AlarmTopic"], Protocol="sqs", Endpoint=arn["Attributes"]["QueueArn"]
    )
    assert "alarms" not in dict(doctor(stack))


def test_doctor_finds_what_has_been_switched_off_by_hand(stack, emulator):
    functions = emulator.functions
    listed = functions.list_event_source_mappings(FunctionName=stack.outputs["WorkerFunction"])
    [mapping] = listed["EventSourceMappings"]

    def errors(enabled):
        ttl = {"Enabled": enabled, "AttributeName": "expires"}
        table = stack.outputs["Table"]
        emulator.dynamodb.update_time_to_live(TableName=table, TimeToLiveSpecification=ttl)
        functions.update_event_source_mapping(UUID=mapping["UUID"], Enabled=enabled)
        return {check for check, level in doctor(stack) if level == "error"}

    assert [errors(enabled=False), errors(enabled=True)] == [{"ttl", "mapping"}, set()]


def test_doctor_finds_a_destination_that_the_worker_may_not_reach(new_stack):
    granted, forgotten = (f"arn:aws:sqs:us-east-1:000000000000:{name}" for name in "ab")
    stack = new_stack("ungranted")
    config = f"destinations.a.sqs = '{granted}'\ndestinations.b.sqs = '{forgotten}'"
    stack.deploy(f"environment = 'production'\n{config}", DestinationQueueArns=granted)
    report = stack.pokea.run("doctor").stdout
    assert 'may send to destination "a"' in report
    assert f"add {forgotten} to the parameter DestinationQueueArns" in report


def test_a_sample_is_signed_with_the_stacks_key_and_delivered(stack, app):
    def send():
        sent = stack.pokea.run("send", "kyc", "--id", "evt_sent", "--url", stack.url("kyc"))
        return sent.returncode == 0

    eventually(send, "the stack to take the sample")
    assert json.loads(app.wait_for("evt_sent").body)["id"] == "evt_sent"


def test_a_lambda_event_is_signed_for_the_receive_function(stack, app):
    event = json.loads(stack.pokea("send", "returns", "--id", "evt_invoked", "--lambda-event"))
    eventually(lambda: stack.invoke("receive", event)["statusCode"] == 200, "a 200")
    assert app.wait_for("evt_invoked").body == base64.b64decode(event["body"])


def test_a_key_is_added_beside_those_typed_into_the_console(stack):
    stack.pokea("secret", "add", "kyc", stdin="the-next-key\r\n")
    for key in (MYAZA_KEY, "the-next-key"):
        assert myaza(keys=[key]).send(stack.url("kyc")).status_code == 200

    stack.pokea("secret", "retire", "kyc", "--grace", "1h")
    [kyc] = stack.pokea.json("secret", "list", "kyc")
    assert [key["expires"] is None for key in kyc["keys"]] == [True, False]
    assert alkax().send(stack.url("returns")).status_code == 200


def test_two_edits_in_a_row_both_stay_when_reads_are_stale(stack, emulator):
    before = len(stack.pokea.json("secret", "list", "app")[0]["keys"])
    with StaleSecrets(emulator.url) as stale:
        pokea = replace(stack.pokea, env={**stack.pokea.env, "AWS_ENDPOINT_URL": stale.url})
        for _ in range(2):
            pokea("secret", "add", "app", "--generate")
    assert len(stack.pokea.json("secret", "list", "app")[0]["keys"]) == before + 2


def test_a_secret_that_cannot_be_read_is_not_overwritten(stack, emulator):
    arn, good = stack.outputs["DestinationSecret"], secret_text(stack, "Destination")
    emulator.secrets.put_secret_value(SecretId=arn, SecretString=good[:-1])
    try:
        assert stack.pokea.run("secret", "add", "app", "--generate").returncode == 2
        assert secret_text(stack, "Destination") == good[:-1]
    finally:
        emulator.secrets.put_secret_value(SecretId=arn, SecretString=good)


def test_a_callback_outlives_its_sealing_key(stack):
    [callback] = stack.pokea.json("callback", "returns", "customer-1", "attempt-1")
    assert callback["url"] == stack.outputs["Endpoint"] + callback["path"]

    stack.pokea("secret", "add", "callback-sealing", "--generate")
    stack.pokea("secret", "retire", "callback-sealing", "--grace", "0s")

    assert stack.pokea.json("callback", "returns", "customer-1", "attempt-1") == [callback]
    url = f"{stack.url('returns')}/{callback['reference']}"
    assert alkax(key=callback["secret"]).send(url).status_code == 200


def test_an_erasures_receipt_names_the_tables_backups(stack):
    webhook = alkax(data={"name": "MARKER"})
    assert webhook.send(stack.url("returns")).status_code == 200
    stack.pokea.wait_for(webhook.id, "done")

    [receipt] = stack.pokea.json("events", "erase", webhook.id, "--yes")
    assert [event["id"] for event in receipt["events"]] == [webhook.id]
    assert any("point-in-time backups" in what for what in receipt["remains"])
    assert stack.pokea.run("events", "show", webhook.id, "--body").returncode == 2


def test_a_stack_that_does_not_exist_is_named(pokea):
    failed = pokea.run("status", "--stack", "no-such-stack")
    assert failed.returncode == 2
    assert 'there is no stack "no-such-stack" in us-east-1' in failed.stderr
