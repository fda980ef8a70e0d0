"""What `pokea deploy` finds out about the account before it changes anything."""

import json
import re
from dataclasses import replace

import pytest

from harness import iam
from harness.proxy import Proxy
from harness.user import User, make_packages, script

APP = "https://app.example.com/hooks"
ARN = "arn:aws:{}:us-east-1:000000000000:{}"
OTHER_ACCOUNT = "111122223333"
"""The emulator takes a key of twelve digits for that account's."""


@pytest.fixture
def aws(emulator):
    with Proxy(emulator.url) as proxy:
        yield proxy


@pytest.fixture
def user(binaries, emulator, aws, tmp_path):
    with User(binaries / "pokea", tmp_path / "project", emulator) as user:
        user.set_variables(AWS_ENDPOINT_URL=aws.url)
        user.pokea("init", "--forward-to", APP, "--stack", "checked")
        yield user


@pytest.fixture
def packages(binaries, tmp_path):
    return ("--packages", str(make_packages(tmp_path / "packages", binaries)))


@pytest.fixture
def attempt(user, packages, tmp_path):
    """Deploys with a stand-in for SAM. Gives what was said, and SAM's arguments if it was run."""
    calls = tmp_path / "calls"
    sam = script(tmp_path / "bin/sam", f'echo "$@" >{calls}; exit 7')
    user.set_variables(PATH=f"{sam.parent}:{user.pokea.env['PATH']}")

    def attempt(*options):
        calls.unlink(missing_ok=True)
        said = user.pokea.run("deploy", "--yes", *packages, *options).stderr
        return said, calls.read_text() if calls.exists() else None

    return attempt


def profiles(user, text):
    (user.folder / "aws-config").write_text(text)
    user.set_variables(AWS_CONFIG_FILE=str(user.folder / "aws-config"))


def without_keys(user):
    env = {name: value for name, value in user.pokea.env.items() if "ACCESS_KEY" not in name}
    user.pokea = replace(user.pokea, env=env)


def other_account(name):
    return f"[profile {name}]\naws_access_key_id = {OTHER_ACCOUNT}\naws_secret_access_key = x\n"


def test_a_profile_overrules_keys_in_the_environment_as_it_does_for_sam(user, packages):
    profiles(user, other_account("other"))
    user.edit("samconfig.toml", '# profile = "production"', 'profile = "other"')
    said = user.deploy(*packages).stderr
    assert f"Create stack checked in account {OTHER_ACCOUNT}, us-east-1" in said

    # The command finds the stack where SAM has put it.
    added = user.pokea.run("secret", "add", "kyc", "--stack", "checked", stdin="a key")
    assert added.returncode == 0
    assert f"stack checked in account {OTHER_ACCOUNT}" in added.stderr
    fingerprint = re.search(r"Added key (\w+)", added.stderr)[1]
    unasked = user.pokea.run("secret", "retire", "kyc", "--stack", "checked", fingerprint)
    assert f"stack checked in account {OTHER_ACCOUNT}" in unasked.stderr


def test_a_profile_that_does_not_exist_never_falls_back_to_other_keys(attempt):
    said, sam = attempt("--profile", "prodution")
    assert ('no AWS profile "prodution"' in said, sam) == (True, None)


@pytest.mark.parametrize("variable", ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"])
def test_a_profile_in_a_variable_counts_only_without_keys(user, attempt, variable):
    profiles(user, other_account("other"))
    user.set_variables(**{variable: "other"})
    assert "account 000000000000" in attempt()[0]
    without_keys(user)
    assert f"account {OTHER_ACCOUNT}" in attempt()[0]


def test_a_session_of_aws_login_is_taken_from_the_aws_cli(user, attempt, tmp_path):
    profiles(user, "[profile console]\nlogin_session = arn:aws:iam::111122223333:user/me\n")
    exported = json.dumps({"Version": 1, "AccessKeyId": OTHER_ACCOUNT, "SecretAccessKey": "x"})
    wanted = "configure export-credentials --profile console"
    script(tmp_path / "bin/aws", f"test \"$*\" = '{wanted}' && echo '{exported}'")
    assert f"account {OTHER_ACCOUNT}" in attempt("--profile", "console")[0]


def test_a_profile_that_needs_an_mfa_code_names_the_way_round(user, attempt):
    role = "role_arn = arn:aws:iam::111122223333:role/admin\nsource_profile = absent"
    profiles(user, f"[profile admin]\n{role}\nmfa_serial = arn:aws:iam::111122223333:mfa/me\n")
    said, sam = attempt("--profile", "admin")
    assert ("credential_process = aws configure export-credentials" in said, sam) == (True, None)


def set_quota(aws, concurrency):
    limits = {"ConcurrentExecutions": 1000, "UnreservedConcurrentExecutions": concurrency}
    aws.canned["lambda:GetAccountSettings"] = (200, json.dumps({"AccountLimit": limits}).encode())


@pytest.mark.parametrize(("quota", "workers"), [(10, 5), (99, 20), (100, 50), (1000, 50)])
def test_a_new_stack_gets_the_workers_that_leave_room_for_senders(aws, attempt, quota, workers):
    set_quota(aws, quota)
    assert f'WorkerConcurrency="{workers}"' in attempt()[1]


def test_more_workers_than_the_account_has_room_for_are_refused(aws, attempt):
    set_quota(aws, 10)
    said, sam = attempt("--parameter", "WorkerConcurrency=20")
    assert ("set WorkerConcurrency=5" in said, sam) == (True, None)


def test_a_check_that_is_not_allowed_says_so_and_stops_nothing(aws, attempt):
    aws.canned["lambda:GetAccountSettings"] = (403, b'{"__type": "AccessDeniedException"}')
    said, sam = attempt()
    assert "cannot check the account's Lambda concurrency: " in said
    assert "WorkerConcurrency" not in sam


def test_a_misspelt_parameter_is_refused(attempt):
    said, sam = attempt("--parameter", "AlarmEmial=a@example.com")
    assert ('did you mean "AlarmEmail"' in said, sam) == (True, None)


def test_a_rest_api_needs_the_regions_logging_role(aws, attempt):
    rest, sets_role = ("--parameter", "FrontDoor=rest"), ("--parameter", "SetGatewayLogRole=true")
    aws.canned["apigateway:GET"] = (200, b"{}")
    said, sam = attempt(*rest)
    assert ("SetGatewayLogRole=true" in said, sam) == (True, None)
    assert attempt(*rest, *sets_role)[1]

    aws.canned["apigateway:GET"] = (200, b'{"cloudwatchRoleArn": "arn:aws:iam::1:role/theirs"}')
    assert attempt(*rest)[1]
    assert "this replaces arn:aws:iam::1:role/theirs" in attempt(*rest, *sets_role)[0]


def add_destination(user, kind, arn):
    user.edit(
        "pokea.toml",
        "[destinations.app]",
        f'[destinations.{kind}]\n{kind} = "{arn}"\n\n[destinations.app]',
    )


@pytest.mark.parametrize(
    ("kind", "arn"),
    [
        ("sqs", ARN.format("sqs", "absent")),
        ("eventbridge", ARN.format("events", "event-bus/absent")),
        ("lambda", ARN.format("lambda", "function:absent")),
    ],
)
def test_a_destination_that_does_not_exist_is_refused(user, attempt, kind, arn):
    add_destination(user, kind, arn)
    said, sam = attempt()
    assert (f"{arn}, which does not exist" in said, sam) == (True, None)
    assert arn in attempt("--allow-missing-destinations")[1]


def test_a_queues_customer_key_must_be_granted(user, attempt, emulator):
    key = emulator.kms.create_key()["KeyMetadata"]["Arn"]
    emulator.sqs.create_queue(QueueName="encrypted", Attributes={"KmsMasterKeyId": key})
    add_destination(user, "sqs", ARN.format("sqs", "encrypted"))
    assert f"may not use {key}" in attempt()[0]
    assert "may not use" not in attempt("--parameter", f"DestinationKeyArns={key}")[0]


def test_a_failed_create_is_explained_and_replaced(user, packages, aws, emulator):
    """These are also the calls that the deployer's policy is judged by."""
    emulator.sqs.create_queue(QueueName="orders")
    add_destination(user, "sqs", ARN.format("sqs", "orders"))
    add_destination(user, "eventbridge", ARN.format("events", "event-bus/default"))
    url = "{ Type: AWS::Lambda::Url, Properties: { TargetFunctionArn: absent, AuthType: AWS_IAM } }"
    broken = f"Resources:\n  Broken: {url}\n"
    user.edit("template.yaml", "\nResources:\n", f"\n{broken}")
    assert "Broken" in user.pokea.run("deploy", "--yes", *packages).stderr
    [stack] = emulator.cloudformation.describe_stacks(StackName="checked")["Stacks"]
    assert stack["StackStatus"] == "ROLLBACK_COMPLETE"

    user.edit("template.yaml", broken, "Resources:\n")
    unasked = user.pokea.run("deploy", *packages).stderr
    assert "  Broken: " in unasked
    assert "Delete the failed stack checked" in unasked
    assert "/webhooks/kyc" in user.deploy(*packages, "--generate-keys").stdout

    # An update keeps its workers until the account has no room for them.
    set_quota(aws, 10)
    assert "this deploys 5" in user.deploy(*packages).stderr
    assert user.describe("checked", "Parameter")["WorkerConcurrency"] == "5"
    iam.record("deployer", [], aws.take_requests(), stack="checked")
