"""Updating, refusing to update and deleting a stack, and two stacks in one account."""

import io
import zipfile
from urllib.parse import urlsplit

import pytest

from harness.loopback import http
from harness.senders import ALKAX_KEY, MYAZA_KEY, myaza
from harness.stack import DeployFailed, plain_config
from harness.wait import eventually


def layer_of(stack, function):
    """The files in the one layer of a deployed function."""
    functions = stack.emulator.functions
    [layer] = functions.get_function_configuration(FunctionName=stack.outputs[function])["Layers"]
    location = functions.get_layer_version_by_arn(Arn=layer["Arn"])["Content"]["Location"]
    content = http.get(stack.emulator.url + urlsplit(location).path).content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def test_each_function_gets_pokea_toml_and_nothing_else_in_its_layer(stack):
    config = (stack.folder / "pokea.toml").read_text()
    for function in ("ReceiveFunction", "WorkerFunction", "SweepFunction", "AdminFunction"):
        assert layer_of(stack, function) == {"pokea.toml": config}


def test_after_sam_build_the_layer_still_holds_todays_pokea_toml(
    new_stack, app, tmp_path, monkeypatch
):
    stack = new_stack("built")
    # This is about where SAM looks for things afterwards, so a script stands in for the compiler.
    for program in ("cargo", "cargo-lambda"):
        (tmp_path / program).write_text(
            '#!/bin/sh\n[ "$1" = lambda ] && for name; do :; done &&\n'
            'mkdir -p "target/lambda/$name" && mv bootstrap "target/lambda/$name"\n'
        )
        (tmp_path / program).chmod(0o755)
    for package in (stack.folder / "functions").iterdir():
        (package / "Cargo.toml").touch()
    (stack.folder / "pokea.toml").write_text("as it was during the build")
    with monkeypatch.context() as patch:
        patch.setitem(stack.emulator.env, "PATH", f"{tmp_path}:{stack.emulator.env['PATH']}")
        build = stack.emulator.sam("build", cwd=stack.folder)
    assert build.returncode == 0, build.stdout

    config = plain_config(app.url)
    stack.deploy(config)
    stack.set_keys()
    assert layer_of(stack, "ReceiveFunction") == {"pokea.toml": config}
    assert myaza().send(stack.url("kyc")).status_code == 200


def test_a_stack_refuses_a_change_of_environment(new_stack, app):
    stack = new_stack("fixed")
    config = plain_config(app.url)
    stack.deploy(config)
    stack.set_keys()
    webhook = myaza()
    assert webhook.send(stack.url("kyc")).status_code == 200

    with pytest.raises(DeployFailed, match="EnvironmentLock"):
        stack.deploy(plain_config(app.url, "sandbox"), Environment="sandbox")
    assert layer_of(stack, "ReceiveFunction") == {"pokea.toml": config}

    # Only the file changes, which CloudFormation cannot see.
    renamed = plain_config(app.url, "sandbox")
    stack.deploy(renamed)
    assert layer_of(stack, "ReceiveFunction") == {"pokea.toml": renamed}
    assert myaza(id=webhook.id).post(stack.url("kyc")).status_code == 503
    eventually(lambda: "deploy a stack for each" in stack.log("receive"), "the reason")

    stack.deploy(config)
    assert myaza(id=webhook.id).send(stack.url("kyc")).headers["pokea-outcome"] == "duplicate"


def test_sandbox_and_production_share_neither_keys_nor_events(stack, new_stack, app):
    sandbox = new_stack("sandbox")
    sandbox.deploy(plain_config(app.url, "sandbox"), Environment="sandbox")
    sandbox.set_keys({"kyc": "the-sandbox-key"})

    real = myaza()
    trial = myaza(id=real.id, keys=["the-sandbox-key"])
    assert trial.send(stack.url("kyc")).status_code == 401
    assert real.send(sandbox.url("kyc")).status_code == 401
    assert real.send(stack.url("kyc")).status_code == 200
    assert trial.send(sandbox.url("kyc")).status_code == 200

    eventually(lambda: len(app.deliveries(real.id)) == 2, "a delivery from each stack")
    headers = [delivery.headers for delivery in app.deliveries(real.id)]
    assert {h["pokea-environment"] for h in headers} == {"production", "sandbox"}
    assert len({h["idempotency-key"] for h in headers}) == 2

    shared = {name for name, value in stack.outputs.items() if sandbox.outputs[name] == value}
    assert shared == {"Version"}
    assert sandbox.pokea.on("--stack", stack.name).run("events", "list").returncode != 0


def test_deleting_a_stack_keeps_its_events_and_keys(new_stack, app):
    stack = new_stack("deleted")
    stack.deploy(plain_config(app.url))
    stack.set_keys()
    assert myaza(data="large" * 50_000).send(stack.url("kyc")).status_code == 200

    stack.delete()

    aws, outputs = stack.emulator, stack.outputs
    assert aws.dynamodb.scan(TableName=outputs["Table"])["Count"] >= 1
    assert aws.s3.list_objects_v2(Bucket=outputs["Bucket"])["KeyCount"] >= 1
    keys = aws.secrets.get_secret_value(SecretId=outputs["SourceSecret"])["SecretString"]
    assert MYAZA_KEY in keys
    assert ALKAX_KEY in keys
    assert (
        "whsec_"
        in aws.secrets.get_secret_value(SecretId=outputs["DestinationSecret"])["SecretString"]
    )
