"""Callbacks with a secret of their own, through pokea-admin and the shipped boto3 example."""

import json
import subprocess
import sys

import pytest

from callback import CallbackError, Callbacks
from harness.checkout import ROOT
from harness.senders import ALKAX_KEY, alkax
from harness.stack import SOURCE_KEYS


@pytest.fixture(scope="module")
def callbacks(stack):
    stack.set_keys(SOURCE_KEYS | {"callback-sealing": "5ea1" * 16})
    return Callbacks(stack.emulator.functions, stack.outputs["AdminFunction"], "returns")


def url(stack, callback):
    assert callback.url == f"{stack.outputs['Endpoint']}/webhooks/returns/{callback.reference}"
    return stack.url(f"returns/{callback.reference}")


def test_the_example_runs_with_leave_to_invoke_the_function_and_no_other(stack, callbacks):
    aws = stack.emulator
    arn = aws.functions.get_function_configuration(FunctionName=callbacks.function)["FunctionArn"]
    statement = {"Effect": "Allow", "Action": "lambda:InvokeFunction", "Resource": arn}
    document = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    policy = aws.iam.create_policy(PolicyName="callbacks", PolicyDocument=document)["Policy"]

    example = [sys.executable, ROOT / "examples/callback.py", callbacks.function, "returns"]
    env = aws.env_of_user("application", policy["Arn"])
    printed = json.loads(subprocess.check_output([*example, "customer-0", "first"], env=env))

    again = callbacks.issue("customer-0", "first")
    assert printed == {"callbackUrl": again.url, "callbackSigningSecret": again.secret}


def test_a_callback_takes_its_own_secret_only_and_that_is_stored_encrypted(stack, app, callbacks):
    callback = callbacks.issue("customer-1", "first")
    assert alkax(key=ALKAX_KEY).send(url(stack, callback)).status_code == 401
    webhook = alkax(key=callback.secret)
    assert webhook.send(stack.url("returns")).status_code == 401
    assert webhook.send(url(stack, callback)).status_code == 200
    assert app.wait_for(webhook.id).headers["pokea-reference"] == callback.reference

    stored = stack.emulator.dynamodb.scan(TableName=stack.outputs["Table"])["Items"]
    assert callback.reference in repr(stored)
    assert callback.secret not in repr(stored) + stack.log()


def test_a_callback_is_answered_503_until_the_senders_secret_is_imported(stack, app, callbacks):
    callback = callbacks.await_secret("customer-2", "first")
    assert callback.secret is None
    webhook = alkax(key="made-by-alkax")
    assert webhook.post(url(stack, callback)).status_code == 503
    assert webhook.post(stack.url("returns/unknown")).status_code == 404

    assert callbacks.import_secret("customer-2", "first", "made-by-alkax").url == callback.url
    assert webhook.send(url(stack, callback)).status_code == 200
    assert app.wait_for(webhook.id).body == webhook.body

    with pytest.raises(CallbackError) as error:
        callbacks.import_secret("customer-2", "first", "another")
    assert error.value.kind == "Conflict"


def test_a_new_attempt_supersedes_the_callbacks_of_the_one_before(stack, app, callbacks):
    old, new = callbacks.issue("customer-3", "first"), callbacks.issue("customer-3", "second")
    late, current = alkax(key=old.secret), alkax(key=new.secret)
    assert late.send(url(stack, old)).status_code == 200
    assert current.send(url(stack, new)).status_code == 200
    app.wait_for(current.id)
    stack.pokea.wait_for(late.id, "superseded")
    assert app.attempts(late.id) == []
