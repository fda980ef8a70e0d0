"""The README's commands work as written, and the docs' links lead somewhere."""

import re
import shlex
import shutil
import subprocess

import pytest

from harness.applications import SENDERS, Application
from harness.checkout import ROOT
from harness.loopback import running
from harness.user import User, make_packages
from harness.wait import eventually

README = (ROOT / "README.md").read_text()


def commands(block):
    return [words for line in block.splitlines() if (words := shlex.split(line, comments=True))]


TRIED, DEPLOYED, LOCAL, TEST = map(commands, re.findall(r"```sh\n(.*?)```", README, re.DOTALL))


@pytest.mark.timeout(0)
def test_the_readme_runs_an_inbox_from_the_checkout(binaries, emulator, tmp_path):
    """In another folder and on a free port, so as to leave your own inbox alone."""
    shutil.copy(ROOT / "pokea.toml", tmp_path)
    manifest = ["--manifest-path", str(ROOT / "Cargo.toml")]
    dev, send, events = ([*words[:2], *manifest, *words[2:]] for words in LOCAL)
    # On its own, the command's dependencies have other features than in the workspace's build.
    subprocess.run(["cargo", "build", "--bin=pokea", *manifest], env=emulator.env, check=True)

    def output(command):
        options = {"cwd": tmp_path, "env": emulator.env, "stdout": subprocess.PIPE, "text": True}
        return subprocess.run(command, check=True, **options).stdout

    with running([*dev, "--listen", "127.0.0.1:0"], emulator.env, tmp_path, tmp_path / "dev.log"):
        eventually((tmp_path / ".pokea/inbox.url").exists, "`cargo run -- dev` to listen")
        assert output(send).startswith("200 accepted")
        eventually(lambda: "done" in output(events), "the sample to be delivered")


def test_the_readme_puts_an_unchanged_stripe_application_behind_pokea(binaries, emulator, tmp_path):
    """On free ports: first under `pokea dev`, and then on a stack."""
    assert all(words[0] == "pokea" for words in TRIED + DEPLOYED)
    init, *secrets, dev, send, events = (words[1:] for words in TRIED)
    deploy, *stack_secrets = (words[1:] for words in DEPLOYED)
    assert (dev, send[0], deploy) == (["dev"], "send", ["deploy"])
    app = Application(SENDERS["stripe"], tmp_path)

    with app.running(), User(binaries / "pokea", tmp_path / "project", emulator) as user:
        user.pokea(*(app.url if word.startswith("http://") else word for word in init))
        for secret in secrets:
            user.pokea(*secret, stdin=app.sender.key)
        with user.dev():
            sample = user.send(*send[1:])
            eventually(lambda: "done" in user.pokea(*events), "the sample to be delivered")
        assert sample in app.log.read_text()

        user.deploy("--packages", str(make_packages(tmp_path / "packages", binaries)))
        for secret in stack_secrets:
            user.pokea(*secret, stdin=app.sender.key)
        url, event = user.url("pokea", send[1]), app.sender.events()[0]
        eventually(lambda: app.sender.signed(event, url).send(url).is_success, "a 200")
        assert app.wait_for(event) == [event.facts]


def test_ci_runs_the_readmes_test_command():
    [[command]] = TEST
    assert command in (ROOT / ".ci/run").read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_in_the_docs_leads_somewhere():
    pages = [*ROOT.glob("*.md"), ROOT / "events/README.md", *(ROOT / "docs").rglob("*.md")]
    broken = []
    for page in pages:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []
