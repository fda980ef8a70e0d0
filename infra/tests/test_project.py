"""`pokea init` and `pokea deploy`, in a folder outside the checkout."""

import json
import os
import pty
import re
import select
import subprocess
import tomllib

import pytest
from standardwebhooks import Webhook

from harness.checkout import ROOT
from harness.user import VERSION, User, make_packages, script

APP = "https://app.example.com/hooks"


@pytest.fixture
def user(binaries, emulator, tmp_path):
    with User(binaries / "pokea", tmp_path / "my project", emulator) as user:
        yield user


@pytest.fixture
def packages(binaries, tmp_path):
    return make_packages(tmp_path / "packages", binaries)


def read(user, file):
    return tomllib.loads((user.folder / file).read_text())


def files(user):
    return {path.name: path.read_bytes() for path in user.folder.iterdir()}


def test_init_writes_a_project_with_the_one_template(user):
    user.pokea("init", "--source", "pay=stripe", "--source", "code=github", "--forward-to", APP)

    assert set(files(user)) == {
        "pokea.toml",
        "pokea.sandbox.toml",
        "samconfig.toml",
        "template.yaml",
    }
    assert files(user)["template.yaml"] == (ROOT / "template.yaml").read_bytes()
    assert read(user, "pokea.toml") == {
        "environment": "production",
        "sources": {"pay": {"scheme": "stripe"}, "code": {"scheme": "github"}},
        "destinations": {"app": {"url": APP}},
        "routes": [{"source": "pay", "to": "app"}, {"source": "code", "to": "app"}],
    }
    assert read(user, "pokea.sandbox.toml")["environment"] == "sandbox"
    assert APP.encode() not in files(user)["pokea.sandbox.toml"]


def test_init_gives_productions_settings_to_production_alone(user):
    sources = ["--source", "pay=paypal", "--source", "mail=amazon-sns"]
    user.pokea("init", *sources, "--setting", "pay.webhook_id=OURS1")

    assert read(user, "pokea.toml")["sources"]["pay"]["settings"] == {"webhook_id": "OURS1"}
    assert b"# Replace this example." in files(user)["pokea.toml"]
    sandbox = read(user, "pokea.sandbox.toml")["sources"]["pay"]["settings"]
    assert sandbox["environment"] == "sandbox"
    assert sandbox["webhook_id"] != "OURS1"


def test_init_asks_on_a_terminal(user):
    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    env = {**user.pokea.env, "TERM": "xterm"}
    init = subprocess.Popen([user.pokea.binary, "init"], cwd=user.folder, env=env, **terminal)
    for question, answer in [
        ("Who sends", "strpe"),
        ("no scheme", "Stripe myaza, whatsapp, braintree"),
        ("meta: Meta", ""),
        ("key_id in production", "ourpublickey0001"),
        ("application's URL", APP),
        ("sandbox events", ""),
        ("alarms", "ops@example.com"),
    ]:
        shown = b""
        while question.encode() not in shown:
            assert select.select([ours], [], [], 120)[0], shown
            shown += os.read(ours, 4096)
        os.write(ours, f"{answer}\n".encode())
    assert init.wait(120) == 0
    os.close(ours)
    os.close(theirs)

    sources = read(user, "pokea.toml")["sources"]
    assert list(sources) == ["stripe", "myaza", "meta", "braintree"]
    assert sources["braintree"]["settings"] == {"key_id": "ourpublickey0001"}
    assert read(user, "pokea.toml")["destinations"]["app"]["url"] == APP
    production = read(user, "samconfig.toml")["production"]["deploy"]["parameters"]
    assert production["parameter_overrides"] == ["AlarmEmail=ops@example.com"]


@pytest.mark.parametrize(
    "file", ["pokea.toml", "pokea.sandbox.toml", "samconfig.toml", "template.yaml"]
)
def test_init_overwrites_nothing(user, file):
    (user.folder / file).write_text("mine")
    assert file in user.pokea.run("init").stderr
    assert files(user) == {file: b"mine"}


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--source", "pay=strpe"], 'did you mean "stripe"'),
        (["--source", "chat=whatsapp"], 'did you mean "meta"'),
        (["--source", "pay=paypal", "--setting", "webhook_id=1"], "names no source"),
        (["--source", "pay=paypal", "--setting", "pay.id=1"], "webhook_id"),
        (["--sign-as", "sender"], "takes one source"),
        (["--sign-as", "sender", "--source", "mail=amazon-sns"], "has the private key"),
        (["--source", "stripe"], "needs an `=`"),
        (["--source", "a]\nb=stripe"], "use a-z"),
        (["--source", "Pay=stripe"], "a-z"),
        (["--source", "a=stripe", "--source", "a=github"], "its own name"),
        (["--forward-to", "http://app.example.com"], "use https://"),
        (["--alarm-email", "a@example.com, b@example.com"], "one e-mail address"),
        (["--stack", 'my"stack'], "letters, digits"),
    ],
)
def test_init_names_the_fix_for_a_mistake_and_writes_nothing(user, options, advice):
    done = user.pokea.run("init", *options)
    assert (done.returncode, files(user)) == (2, {})
    assert advice in done.stderr


def test_a_new_project_delivers_an_event_locally(user):
    user.pokea("init")
    with user.dev():
        user.pokea.wait_for(user.send("kyc"), "done")


def test_a_new_project_can_sign_as_its_sender(user):
    user.pokea("init", "--source", "pay=stripe", "--sign-as", "sender")
    for file in ("pokea.toml", "pokea.sandbox.toml"):
        assert read(user, file)["destinations"]["app"]["sign_as"] == "sender"
    with user.dev():
        user.pokea.wait_for(user.send("pay"), "done")


def test_deploy_says_what_is_left_to_do_and_then_an_event_is_delivered(user, packages, app):
    user.pokea("init", "--source", "kyc=myaza", "--forward-to", app.url, "--stack", "first")
    said = user.deploy("--packages", str(packages)).stdout

    assert user.describe("first", "Output")["Endpoint"] + "/webhooks/kyc" in said
    assert "`pokea secret add kyc --stack first`" in said
    assert "`pokea secret add app --generate --stack first`" in said
    assert "the alarms reach nobody" in said

    user.pokea("secret", "add", "kyc", "--stack", "first", stdin="a key")
    topic = user.describe("first", "Output")["AlarmTopic"]
    queue = "arn:aws:sqs:us-east-1:000000000000:pager"
    user.emulator.sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=queue)
    said = user.deploy("--packages", str(packages), "--generate-keys").stdout
    assert "has no key" not in said
    assert "the alarms reach 1 subscriber" in said

    # Nothing has changed, and the application's key must not.
    assert "whsec_" not in user.deploy("--packages", str(packages), "--generate-keys").stdout

    delivery = app.wait_for(user.send("kyc", "--stack", "first"))
    [key] = re.findall(r"whsec_\S+", said)
    Webhook(key).verify(delivery.body, delivery.headers)


def test_deploy_names_what_init_left_to_fill_in_and_the_url_to_put_there(user, packages):
    sources = ("--source", "pay=paypal", "--source", "sms=twilio")
    user.pokea("init", *sources, "--forward-to", APP, "--stack", "unfilled")
    said = user.deploy("--packages", str(packages)).stdout
    assert '`settings.webhook_id` of "pay" is still the example' in said
    endpoint = user.describe("unfilled", "Output")["Endpoint"]
    assert f'set url = "{endpoint}/webhooks/sms"' in said


def test_each_environment_gets_its_own_stack_file_and_parameters(user, packages, app):
    user.pokea("init", "--stack", "shop", "--forward-to", app.url, "--alarm-email", "o@example.com")
    arns = [f"arn:aws:sqs:us-east-1:000000000000:{name}" for name in ("a", "b")]
    for name in ("a", "b"):
        user.emulator.sqs.create_queue(QueueName=name)
    queues = f'[destinations]\na.sqs = "{arns[0]}"\nb.sqs = "{arns[1]}"\n\n[destinations.app]'
    user.edit("pokea.sandbox.toml", "[destinations.app]", queues)
    for file in list(user.folder.iterdir()):  # As an editor on Windows saves them.
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")

    user.deploy("--packages", str(packages))
    printed = user.deploy("--packages", str(packages), "--json", env="sandbox").stdout

    lines = [json.loads(line) for line in printed.splitlines()]
    endpoint = user.describe("shop-sandbox", "Output")["Endpoint"]
    assert {"source": "kyc", "scheme": "myaza", "url": f"{endpoint}/webhooks/kyc"} in lines
    assert endpoint != user.describe("shop", "Output")["Endpoint"]
    wanted = ("Environment", "DestinationQueueArns", "AlarmEmail")

    def parameters(stack):
        return [user.describe(stack, "Parameter")[name] for name in wanted]

    assert parameters("shop") == ["production", "", "o@example.com"]
    assert parameters("shop-sandbox") == ["sandbox", ",".join(arns), "o@example.com"]

    crossed = user.pokea.run("deploy", "-y", "--packages", str(packages), "--stack", "shop-sandbox")
    assert 'stack "shop-sandbox" is for environment "sandbox"' in crossed.stderr

    user.edit("pokea.sandbox.toml", queues, "[destinations.app]")
    user.edit("pokea.sandbox.toml", '"returns"', '"parcels"')
    user.edit("pokea.sandbox.toml", "sources.returns", "sources.parcels")
    unasked = user.pokea.run("deploy", "--packages", str(packages), "--env", "sandbox")
    assert unasked.returncode == 2
    assert 'removes source "returns"' in unasked.stderr
    assert 'removes destination "a"' in unasked.stderr
    assert parameters("shop-sandbox")[1] == ",".join(arns)

    user.deploy("--packages", str(packages), env="sandbox")
    assert parameters("shop-sandbox") == ["sandbox", "", "o@example.com"]


class TestBeforeSam:
    """What is refused here never reaches SAM."""

    @pytest.fixture(autouse=True)
    def project(self, user, packages, tmp_path):
        user.pokea("init", "--forward-to", APP, "--stack", "refused")
        self.calls = tmp_path / "calls"
        sam = script(tmp_path / "bin/sam", f'echo "$@" >{self.calls}; exit 7')
        user.set_variables(PATH=f"{sam.parent}:{user.pokea.env['PATH']}")
        self.run = lambda *more: user.pokea.run("deploy", "-y", "--packages", str(packages), *more)

    def refusal(self, *options):
        done = self.run(*options)
        assert (done.returncode, self.calls.exists()) == (2, False), done.stderr
        return done.stderr

    def test_a_template_of_another_version_is_refused_until_it_is_updated(self, user):
        user.edit("template.yaml", f"Value: {VERSION}", "Value: 0.0.1")
        assert "`pokea template > template.yaml`" in self.refusal()

        (user.folder / "template.yaml").write_text(user.pokea("template"))
        assert "`sam deploy` failed (exit status: 7)" in self.run().stderr

    def test_packages_of_another_version_are_refused(self, packages):
        (packages / "VERSION").write_text("0.0.1\n")
        assert f"of Pokea {VERSION}'s archive" in self.refusal()

    def test_the_architecture_follows_the_packages(self, packages, tmp_path):
        def elf(machine):
            return (b"\x7fELF\2\1\1".ljust(18, b"\0") + bytes([machine, 0])).ljust(64, b"\0")

        assert "not for arm64" in self.refusal("--arm64")
        for bootstrap in packages.glob("*/bootstrap"):
            bootstrap.write_bytes(elf(183))
        worker = tmp_path / "worker"
        worker.write_bytes(elf(62))
        assert "built for x86_64, and receive for arm64" in self.refusal("--worker", str(worker))
        worker.write_bytes(b"PK\x03\x04" * 10)
        assert "not a Linux program" in self.refusal("--worker", str(worker))
        self.run()
        assert 'Architecture="arm64"' in self.calls.read_text()

    def test_a_worker_that_needs_a_newer_glibc_than_lambdas_is_refused(self, binaries, tmp_path):
        worker = tmp_path / "worker"
        program = (binaries / "pokea-sweep").read_bytes()
        worker.write_bytes(program.replace(b"GLIBC_2.17\0", b"GLIBC_2.99\0"))
        assert "needs glibc 2.99 and Lambda has 2.34" in self.refusal("--worker", str(worker))

    @pytest.mark.parametrize(
        ("old", "new", "advice"),
        [
            ('"myaza"', '"myza"', "pokea.toml:8"),
            (f'url = "{APP}"', 'handler = "mine"', "--worker FILE"),
            (f'url = "{APP}"', 'handler = "alkax-refund"', "`settings`"),
            ('"production"', '"staging"', "[staging.deploy.parameters]"),
        ],
    )
    def test_a_configuration_that_cannot_work_is_refused(self, user, old, new, advice):
        user.edit("pokea.toml", old, new)
        assert advice in self.refusal()

    def test_the_demo_destination_is_refused(self):
        assert "your application's URL in pokea.sandbox.toml" in self.refusal("--env", "sandbox")

    def test_an_unknown_environment_never_deploys_production(self):
        assert "needs a pokea.sandbx.toml" in self.refusal("--env", "sandbx")

    def test_a_parameter_that_follows_from_the_configuration_is_refused(self):
        assert "take it out" in self.refusal("--parameter", "Environment=sandbox")

    def test_a_stack_that_is_not_pokeas_is_left_alone(self, emulator):
        template = json.dumps({"Resources": {"Topic": {"Type": "AWS::SNS::Topic"}}})
        emulator.cloudformation.create_stack(StackName="theirs", TemplateBody=template)
        assert "is not Pokea's" in self.refusal("--stack", "theirs")


def test_a_stack_is_looked_for_where_samconfig_puts_it(user):
    section = '[{}.deploy.parameters]\nstack_name = "far"\nregion = "{}"\n'
    samconfig = user.folder / "samconfig.toml"
    samconfig.write_text(section.format("production", "eu-west-2"))

    def refusal(*options):
        return user.pokea.run("status", "--stack", *options).stderr

    assert 'no stack "far" in eu-west-2' in refusal("far")
    assert 'no stack "far" in eu-west-3' in refusal("far", "--region", "eu-west-3")
    assert 'no stack "near" in us-east-1' in refusal("near")

    samconfig.write_text(samconfig.read_text() + section.format("sandbox", "eu-west-1"))
    assert "several accounts or Regions" in refusal("far")
    assert 'no stack "far" in eu-west-1' in refusal("far", "--region", "eu-west-1")


@pytest.mark.parametrize(
    "text",
    [
        '[production.deploy.parameters]\nstack_name = "far"\nRegion = "eu-west-2"',
        '[production.deploy]\nregion = "eu-west-2"',
        '[production.deploy.parameter]\nregion = "eu-west-2"',
    ],
)
def test_a_region_that_sam_would_ignore_is_refused(user, text):
    (user.folder / "samconfig.toml").write_text(text)
    advice = user.pokea.run("status", "--stack", "far").stderr
    assert "write `region` under [production.deploy.parameters]" in advice
