"""Someone with the `pokea` command and an empty folder."""

import json
import shlex
import shutil
import subprocess
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.checkout import FUNCTIONS, ROOT
from harness.cli import Pokea
from harness.emulator import Emulator
from harness.loopback import running
from harness.wait import eventually

VERSION: str = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]


def script(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def launcher(path: Path, binary: Path) -> Path:
    """A script that runs the binary. Zipping debug builds would take most of a test's time."""
    return script(path, f"exec {shlex.quote(str(binary))}")


def make_packages(folder: Path, binaries: Path) -> Path:
    for function in FUNCTIONS:
        launcher(folder / f"pokea-{function}/bootstrap", binaries / f"pokea-{function}")
    (folder / "VERSION").write_text(f"{VERSION}\n")
    return folder


class User(ExitStack):
    """The stacks that this user deploys are deleted at the end of the `with` block."""

    def __init__(self, command: Path, folder: Path, emulator: Emulator) -> None:
        super().__init__()
        folder.mkdir(exist_ok=True)
        self.folder, self.emulator = folder, emulator
        self.pokea = Pokea(command, folder, emulator.env)
        self.deployments = 0

    def set_variables(self, **variables: str) -> None:
        self.pokea = replace(self.pokea, env={**self.pokea.env, **variables})

    def edit(self, file: str, old: str, new: str) -> None:
        path = self.folder / file
        assert old in path.read_text(), f"{file} lacks {old!r}"
        path.write_text(path.read_text().replace(old, new))

    def deploy(self, *options: str, env: str = "production") -> subprocess.CompletedProcess[str]:
        """`pokea deploy`, which must succeed."""
        file = "pokea.toml" if env == "production" else f"pokea.{env}.toml"
        # The emulator mounts no layer. A copy keeps a later edit from reaching the functions.
        self.deployments += 1
        mounted = shutil.copy(self.folder / file, self.folder / f".layer-{self.deployments}.toml")
        path = ("--parameter", f"ConfigPath={mounted}")
        done = self.pokea.run("deploy", "--yes", "--env", env, *path, *options)
        sections = tomllib.loads((self.folder / "samconfig.toml").read_text("utf-8-sig"))
        stack = sections[env]["deploy"]["parameters"]["stack_name"]
        self.callback(self.emulator.cloudformation.delete_stack, StackName=stack)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def describe(self, stack: str, part: str) -> dict[str, str]:
        """A stack's `Output`s or `Parameter`s."""
        found: Any = self.emulator.cloudformation.describe_stacks(StackName=stack)["Stacks"][0]
        return {item[f"{part}Key"]: item[f"{part}Value"] for item in found[f"{part}s"]}

    def url(self, stack: str, source: str) -> str:
        return self.emulator.source_url(self.describe(stack, "Output")["Endpoint"], source)

    def send(self, source: str, *options: str) -> str:
        """`pokea send`, again after a 503 as a sender would. Returns the event's id."""

        def attempt() -> str | None:
            done = self.pokea.run("send", source, "--json", *options)
            assert done.stdout, done.stderr
            answer = json.loads(done.stdout)
            assert answer["status"] == 200 or answer["status"] >= 500, answer
            return str(answer["id"]) if answer["status"] == 200 else None

        return eventually(attempt, f"{source} to take an event")

    @contextmanager
    def dev(self) -> Iterator[str]:
        """Runs `pokea dev` for the length of the block, and gives its URL."""
        command = [str(self.pokea.binary), "dev", "--listen", "127.0.0.1:0"]
        log, endpoint = self.folder / "dev.log", self.folder / ".pokea/inbox.url"
        with running(command, self.pokea.env, self.folder, log):
            yield eventually(lambda: endpoint.read_text() if endpoint.exists() else None, str(log))
