"""Ordinary applications on their senders' SDKs pass the same tests directly and behind Pokea."""

import re
import shlex
from contextlib import ExitStack
from dataclasses import dataclass, replace

import pytest

from harness.applications import SENDERS, Application
from harness.checkout import ROOT
from harness.dev import Project
from harness.unsigned import PUBLIC
from harness.user import User, make_packages
from harness.wait import eventually


@dataclass
class Endpoint:
    """The URL that a sender is given, and the application at the end of it."""

    application: Application
    url: str
    signed_url: str
    """The URL as the sender knows it. Behind Pokea, a gateway leads from it to `url`."""

    def post(self, event, key=None, body=None):
        query = f"?{event.query}" if event.query else ""
        webhook = self.application.sender.signed(event, self.signed_url + query, key)
        return replace(webhook, body=body or event.body).send(self.url + query)


def config(*applications):
    """It retries for an hour, so that nothing dies on a busy machine."""
    text = 'environment = "production"\n'
    for application in applications:
        name = application.sender.scheme
        text += f"""
[sources.{name}]
scheme = "{name}"
url = "{PUBLIC}/{name}"

[destinations.{name}-app]
url = "{application.url}"
sign_as = "sender"
retries = {["4s"] * 900}

[[routes]]
source = "{name}"
to = "{name}-app"
"""
    return text


def keys(*applications):
    """The key that each application already has, once for its source and once for itself."""
    senders = [application.sender for application in applications]
    return {f"{it.scheme}{suffix}": it.key for it in senders for suffix in ("", "-app")}


@pytest.fixture(scope="module")
def applications(tmp_path_factory):
    folder = tmp_path_factory.mktemp("applications")
    applications = {name: Application(sender, folder) for name, sender in SENDERS.items()}
    with ExitStack() as stack:
        for application in applications.values():
            stack.enter_context(application.running())
        yield applications


@pytest.fixture(scope="module")
def dev(applications, binaries, tmp_path_factory):
    folder, all_five = tmp_path_factory.mktemp("dev"), applications.values()
    with Project(binaries, folder, config(*all_five), keys(*all_five)).dev() as dev:
        yield dev


@pytest.fixture(scope="module")
def deployed(applications, new_stack):
    stack, all_five = new_stack("applications"), applications.values()
    stack.deploy(config(*all_five))
    stack.set_keys(
        {it.sender.scheme: it.sender.key for it in all_five},
        {f"{it.sender.scheme}-app": it.sender.key for it in all_five},
    )
    return stack


@pytest.fixture(params=["direct", "dev", "deployed"])
def way(request):
    return request.param


@pytest.fixture(params=SENDERS)
def endpoint(request, way, applications):
    name, application = request.param, applications[request.param]
    if way == "direct":
        return Endpoint(application, application.url, application.url)
    return Endpoint(application, request.getfixturevalue(way).url(name), f"{PUBLIC}/{name}")


def test_it_learns_all_that_its_sender_said(endpoint):
    application = endpoint.application
    events = application.sender.events()
    for event in events:
        assert endpoint.post(event).is_success
    assert [application.wait_for(event) for event in events] == [[it.facts] for it in events]


def test_it_does_not_act_on_what_its_sender_did_not_sign(endpoint):
    application = endpoint.application
    wrong_key, changed, honest = (application.sender.events()[0] for _ in range(3))
    assert endpoint.post(wrong_key, key="another key").is_client_error
    assert endpoint.post(changed, body=changed.body + b" ").is_client_error
    assert endpoint.post(honest).is_success
    application.wait_for(honest)
    assert application.acts_on(wrong_key) == application.acts_on(changed) == []


@pytest.mark.parametrize("endpoint", ["slack"], indirect=True)
def test_slack_can_verify_the_url(endpoint):
    body = b'{"type":"url_verification","token":"unused","challenge":"3eZbrw1aB"}'
    challenge = replace(endpoint.application.sender.events()[0], body=body)
    assert endpoint.post(challenge).json() == {"challenge": "3eZbrw1aB"}


@pytest.mark.parametrize("name", SENDERS)
def test_one_that_was_down_gets_each_event_once_when_it_is_back(name, binaries, tmp_path):
    application = Application(SENDERS[name], tmp_path)
    events = application.sender.events()
    project = Project(binaries, tmp_path, config(application), keys(application))

    def all_are(state):
        states = [event["state"] for event in project.pokea.json("events", "list")]
        return states == [state] * len(events)

    with project.dev() as dev:
        endpoint = Endpoint(application, dev.url(name), f"{PUBLIC}/{name}")
        for event in events + events:
            assert endpoint.post(event).status_code == 200
        eventually(lambda: all_are("retrying"), "a failed attempt of each event")
        with application.running():
            eventually(lambda: all_are("done"), "the retries")
            assert [application.wait_for(it) for it in events] == [[it.facts] for it in events]


@pytest.mark.parametrize(
    ("guide", "name", "source"), [("moving", "shopify", "shop"), ("stripe", "stripe", "payments")]
)
def test_the_guide_works_as_written(
    guide, name, source, applications, binaries, emulator, tmp_path
):
    """But with the application's real URL, and a stack's name that no other test has."""
    application, stack = applications[name], f"guide-{guide}"
    page = (ROOT / f"docs/guides/{guide}.md").read_text().replace("\\\n", "")
    page = page.replace("--stack pokea", f"--stack {stack}")
    page = page.replace(f"https://app.example.com{application.sender.path}", application.url)
    packages = make_packages(tmp_path / "packages", binaries)

    with User(binaries / "pokea", tmp_path / "project", emulator) as user:
        for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL):
            for line in block.splitlines():
                match shlex.split(line, comments=True):
                    case ["pokea", "init", *options]:
                        user.pokea("init", *options, "--stack", stack)
                    case ["pokea", "deploy", *options]:
                        user.deploy(*options, "--packages", str(packages))
                    case ["pokea", "send", *arguments]:
                        user.pokea.on("--stack", stack).wait_for(user.send(*arguments), "done")
                    case ["pokea", "events", "list", *options]:
                        assert user.pokea.run("events", "list", *options).returncode in (0, 1)
                    case words:
                        user.pokea(*words[1:], stdin=application.sender.key)

        # The sender is given the new URL. The old one stays open.
        for url in (user.url(stack, source), application.url):
            for event in application.sender.events():
                assert Endpoint(application, url, url).post(event).is_success
                assert application.wait_for(event) == [event.facts]
