"""`pokea package`, and the Terraform module and the CDK construct that are built on it."""

import json
import os
import re
import shutil
import subprocess
import zipfile

import pytest
from standardwebhooks import Webhook

from harness import archive, template
from harness.checkout import ROOT, TOOLS
from harness.emulator import ARTIFACTS
from harness.proxy import Proxy
from harness.user import User, make_packages
from harness.wait import eventually

APP = "https://app.example.com/hooks"
SENDERS_KEY = "the sender's key"


@pytest.fixture(params=["debug", pytest.param("archive", marks=pytest.mark.release)])
def installed(request, tmp_path):
    """A folder that has the command, and its packages beside it."""
    if request.param == "archive":
        return archive.unpack(tmp_path)
    folder, binaries = tmp_path / "installed", request.getfixturevalue("binaries")
    folder.mkdir()
    os.link(binaries / "pokea", folder / "pokea")
    make_packages(folder / "packages", binaries)
    return folder


@pytest.fixture
def user(installed, emulator, tmp_path):
    with User(installed / "pokea", tmp_path / "my project", emulator) as user:
        user.set_variables(PATH=f"{installed}:{user.pokea.env['PATH']}")
        yield user


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_package_is_the_same_every_time_and_needs_no_aws(user):
    user.pokea("init", "--forward-to", APP)
    with Proxy(user.emulator.url) as aws:
        user.set_variables(AWS_ENDPOINT_URL=aws.url)
        [first] = user.pokea.json("package", "--out", "first")
        os.utime(user.folder / "pokea.toml", (0, 0))
        (user.folder / "template.yaml").unlink()
        user.pokea("package", "--out", "second")
    assert aws.calls == []
    assert files(user.folder / "first") == files(user.folder / "second")
    assert json.loads(files(user.folder / "first")["manifest.json"]) == first

    user.edit("pokea.toml", APP, f"{APP}/moved")
    [changed] = user.pokea.json("package", "--out", "first")
    assert [name for name in first if first[name] != changed[name]] == ["ConfigZip"]
    with zipfile.ZipFile(user.folder / "first" / first["WorkerZip"]) as worker:
        [entry] = worker.infolist()
        assert (entry.filename, entry.external_attr >> 16 & 0o777) == ("bootstrap", 0o755)


def test_the_packaged_template_is_the_template_without_its_local_folders(user):
    user.pokea("init", "--forward-to", APP)
    [manifest] = user.pokea.json("package")
    text = (user.folder / "pokea-package" / manifest["Template"]).read_text()
    packaged = json.loads(
        re.sub(r'("Fn::GetAtt": )\[\s*"(\w+)",\s*"([\w.]+)"\s*\]', r'\1"\2.\3"', text)
    )

    original = template.load()
    del original["Transform"]
    for name in ("Config", "Receive", "Worker", "Sweep", "Admin"):
        resource, key = (
            ("ConfigLayer", "Content") if name == "Config" else (f"{name}Function", "Code")
        )
        location = {"S3Bucket": {"Ref": "PackageBucket"}, "S3Key": {"Ref": f"{name}Zip"}}
        original["Resources"][resource]["Properties"][key] = location
        assert "Default" not in packaged["Parameters"].pop(f"{name}Zip")
    del packaged["Parameters"]["PackageBucket"]
    assert packaged == original


def test_what_plain_cloudformation_could_not_deploy_is_refused(user):
    user.pokea("init")
    assert "is the demo" in user.pokea.run("package").stderr
    user.edit("pokea.toml", "http://127.0.0.1:0/demo", APP)
    user.edit(
        "template.yaml",
        "\nResources:\n",
        "\nResources:\n  Mine: { Type: AWS::Serverless::SimpleTable }\n",
    )
    assert "Mine is a SAM resource" in user.pokea.run("package").stderr


def test_what_init_left_to_fill_in_is_named(user):
    sources = ["pay=paypal", "sms=twilio", "own=standard-webhooks-v2a"]
    user.pokea("init", *(f"--source={it}" for it in sources), "--forward-to", APP)
    done = user.pokea.run("package", "--json")
    assert "Template" in json.loads(done.stdout)
    assert '`settings.webhook_id` of "pay" is still the example' in done.stderr
    assert '`endpoint_id` of "own" is still the example' in done.stderr
    assert 'the sender of "sms" signs a URL, and `url` is a local one' in done.stderr

    user.edit("pokea.toml", "http://127.0.0.1:8787", "https://hooks.example.com")
    assert "signs a URL" not in user.pokea.run("package").stderr


def run(user, *command, code=0):
    done = subprocess.run(
        command, cwd=user.folder, env=user.pokea.env, capture_output=True, text=True
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def apply(user, verb, stack, url, parameters):
    """Creates or updates a stack, and gives its endpoint."""
    client = user.emulator.cloudformation
    getattr(client, f"{verb}_stack")(
        StackName=stack,
        TemplateURL=url,
        Capabilities=["CAPABILITY_IAM"],
        Parameters=[{"ParameterKey": k, "ParameterValue": v} for k, v in parameters.items()],
        Tags=[{"Key": "application", "Value": "pokea"}],
    )
    waiter = client.get_waiter(f"stack_{verb}_complete")
    waiter.wait(StackName=stack, WaiterConfig={"Delay": 1, "MaxAttempts": 180})
    return user.describe(stack, "Output")["Endpoint"]


class CloudFormation:
    """Takes the steps that the docs give for any other tool."""

    options = ()

    def __init__(self, user):
        self.user, self.stack = user, "plain"

    def deploy(self, verb="create"):
        [self.deployed] = self.user.pokea.json("package")
        for path in (self.user.folder / "pokea-package").iterdir():
            self.user.emulator.s3.upload_file(str(path), ARTIFACTS, path.name)
        mounted = str(self.user.folder / "pokea.toml")
        parameters = self.deployed | {"PackageBucket": ARTIFACTS, "ConfigPath": mounted}
        url = f"{self.user.emulator.url}/{ARTIFACTS}/{parameters.pop('Template')}"
        return apply(self.user, verb, self.stack, url, parameters)

    def update(self):
        return self.deploy("update")

    def plans_a_change(self):
        return self.user.pokea.json("package") != [self.deployed]

    def state(self):
        return (self.user.folder / "pokea-package/manifest.json").read_text()

    def destroy(self):
        self.user.emulator.cloudformation.delete_stack(StackName=self.stack)


class Terraform:
    options = ("--with", "terraform", "--stack", "by-terraform")

    def __init__(self, user):
        self.user, self.stack = user, "by-terraform"
        # The emulator mounts no layer, and has no host name for each bucket.
        user.edit("main.tf", "parameters = {", 'parameters = { ConfigPath = abspath("pokea.toml"),')
        user.edit("main.tf", 'provider "aws" {}', 'provider "aws" { s3_use_path_style = true }')
        proxy = user.enter_context(Proxy(user.emulator.url))
        user.set_variables(
            # So that a host name with the account in front also leads to the emulator.
            HTTP_PROXY=proxy.url,
            HTTPS_PROXY=proxy.url,
            CHECKPOINT_DISABLE="1",
            TF_IN_AUTOMATION="1",
            TF_CLI_CONFIG_FILE=os.devnull,
        )
        # conda-forge files the providers under Terraform's registry, and OpenTofu has its own.
        mirror = user.folder.parent / "mirror"
        mirror.mkdir()
        providers = TOOLS / "terraform/plugins/registry.terraform.io"
        shutil.copytree(providers, mirror / "registry.opentofu.org", copy_function=os.symlink)
        self.tofu("init", f"-plugin-dir={mirror}")
        self.tofu("fmt", "-check", "-recursive")
        self.tofu("validate")

    def tofu(self, command, *options, code=0):
        return run(
            self.user, TOOLS / "terraform/bin/tofu", command, "-no-color", *options, code=code
        )

    def deploy(self):
        self.tofu("apply", "-auto-approve")
        return self.tofu("output", "-raw", "endpoint")

    update = deploy

    def plans_a_change(self):
        return "No changes." not in self.tofu("plan")

    def state(self):
        return (self.user.folder / "terraform.tfstate").read_text()

    def destroy(self):
        self.tofu("destroy", "-auto-approve")


class Cdk:
    options = ("--with", "cdk", "--stack", "by-cdk")

    def __init__(self, user):
        self.user, self.stack = user, None
        mounted = json.dumps(str(user.folder / "pokea.toml"))
        user.edit("app.ts", "parameters: {", f"parameters: {{ ConfigPath: {mounted},")
        # What `npm install` would fetch.
        (user.folder / "node_modules").symlink_to(ROOT / "infra/cdk/node_modules")
        user.set_variables(
            CDK_DISABLE_CLI_TELEMETRY="true",
            CDK_DISABLE_VERSION_CHECK="1",
            CDK_HOME=str(user.folder / "cdk-home"),
            npm_config_offline="true",
        )
        run(user, "npm", "run", "check")
        self.cdk("bootstrap")
        # The policy of the CDK's bucket insists on TLS, and the emulator has none.
        user.emulator.s3.delete_bucket_policy(Bucket="cdk-hnb659fds-assets-000000000000-us-east-1")

    def cdk(self, *arguments):
        return run(self.user, "node_modules/.bin/cdk", "--no-notices", *arguments)

    def update(self):
        """MiniStack cannot update a nested stack through its parent, so this takes that step."""
        self.cdk("deploy", "--require-approval=never", "--method=prepare-change-set")
        text = (self.user.folder / "cdk.out/by-cdk.template.json").read_text()
        for name, value in {
            "AccountId": "0" * 12,
            "Region": "us-east-1",
            "URLSuffix": "invalid",
        }.items():
            text = text.replace(f"${{AWS::{name}}}", value)
        parent = json.loads(text, object_hook=lambda it: it.get("Fn::Sub", it))
        nested = parent["Resources"]["Inbox"]["Properties"]
        return apply(self.user, "update", self.stack, nested["TemplateURL"], nested["Parameters"])

    def deploy(self):
        self.cdk("deploy", "--require-approval=never", "--outputs-file=outputs.json")
        outputs = json.loads((self.user.folder / "outputs.json").read_text())["by-cdk"]
        [self.stack] = (value for name, value in outputs.items() if name.startswith("InboxStack"))
        [endpoint] = (value for name, value in outputs.items() if name.startswith("InboxEndpoint"))
        return endpoint

    def plans_a_change(self):
        return "There were no differences" not in self.cdk("diff", "--method=template")

    def state(self):
        return "".join(path.read_text() for path in self.user.folder.glob("cdk.out/*.json"))

    def destroy(self):
        self.cdk("destroy", "--force")


@pytest.mark.parametrize(
    "kind",
    [
        CloudFormation,
        pytest.param(Terraform, marks=pytest.mark.terraform),
        pytest.param(Cdk, marks=pytest.mark.cdk),
    ],
)
def test_a_tool_deploys_delivers_updates_and_destroys(kind, user, emulator, app, installed):
    user.pokea("init", "--source", "kyc=myaza", "--forward-to", app.url, *kind.options)
    tool = kind(user)
    endpoint = tool.deploy()
    stack = ("--stack", tool.stack)
    outputs = user.describe(tool.stack, "Output")
    assert endpoint == outputs["Endpoint"]
    [described] = emulator.cloudformation.describe_stacks(StackName=tool.stack)["Stacks"]
    assert {"Key": "application", "Value": "pokea"} in described["Tags"]

    user.pokea("secret", "add", "kyc", *stack, stdin=SENDERS_KEY)
    key = user.pokea("secret", "add", "app", "--generate", *stack).strip()
    delivery = app.wait_for(user.send("kyc", *stack))
    Webhook(key).verify(delivery.body, delivery.headers)
    assert not tool.plans_a_change()

    queue = emulator.sqs.create_queue(QueueName=f"from-{kind.__name__}")["QueueUrl"]
    arn = f"arn:aws:sqs:us-east-1:000000000000:from-{kind.__name__}"
    with (user.folder / "pokea.toml").open("a") as config:
        config.write(
            f'[destinations.jobs]\nsqs = "{arn}"\n[[routes]]\nsource = "kyc"\nto = "jobs"\n'
        )
    assert tool.plans_a_change()
    assert tool.update() == endpoint
    assert 'the worker may send to destination "jobs"' in user.pokea.run("doctor", *stack).stdout
    event = user.send("kyc", *stack)
    received = eventually(
        lambda: emulator.sqs.receive_message(QueueUrl=queue).get("Messages"), event
    )
    assert event in received[0]["Body"]
    assert not [secret for secret in (key, SENDERS_KEY) if secret in tool.state()]

    with User(installed / "pokea", user.folder.parent / "other", emulator) as other:
        other.pokea("init", "--forward-to", APP)
        assert "deploy it with that tool" in other.pokea.run("deploy", "--yes", *stack).stderr

    tool.destroy()
    eventually(lambda: user.pokea.run("status", *stack).returncode == 2, "the stack's deletion")
    if kind is not Cdk:  # MiniStack ignores the deletion policies of a nested stack.
        assert emulator.dynamodb.scan(TableName=outputs["Table"])["Count"] > 0
    shutil.rmtree(user.folder)
