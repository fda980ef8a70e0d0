"""The README's commands work as written, and the docs' links lead somewhere."""

import re
import shlex
import shutil
import subprocess

import pytest
from standardwebhooks import Webhook

from harness.checkout import ROOT
from harness.loopback import running
from harness.user import User, make_packages
from harness.wait import eventually


def readme_blocks():
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    return [[shlex.split(line, comments=True) for line in block.splitlines()] for block in blocks]


LOCAL, DEPLOYED, TEST = readme_blocks()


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


def test_the_readme_deploys_an_inbox_from_an_empty_folder(binaries, emulator, app, tmp_path):
    assert all(words[0] == "pokea" for words in DEPLOYED)
    init, deploy, secret, send = (words[1:] for words in DEPLOYED)
    packages = make_packages(tmp_path / "packages", binaries)
    with User(binaries / "pokea", tmp_path / "project", emulator) as user:
        user.pokea(*(app.url if word.startswith("https://") else word for word in init))
        assert (deploy[0], send[0]) == ("deploy", "send")
        said = user.deploy(*deploy[1:], "--packages", str(packages)).stdout
        user.pokea(*secret, stdin="the sender's key")
        delivery = app.wait_for(user.send(*send[1:]))
        Webhook(re.findall(r"whsec_\S+", said)[0]).verify(delivery.body, delivery.headers)


def test_ci_runs_the_readmes_test_command():
    [[command]] = TEST
    assert command in (ROOT / ".ci/run").read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_in_the_docs_leads_somewhere():
    pages = [ROOT / "README.md", ROOT / "events/README.md", *(ROOT / "docs").rglob("*.md")]
    broken = []
    for page in pages:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []
