"""Runs the real `pokea` command."""

import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.wait import eventually


@dataclass(frozen=True)
class Pokea:
    binary: Path
    cwd: Path
    env: Mapping[str, str]
    target: tuple[str, ...] = ()
    """Added to every command: `--stack NAME`, or `--data DIR`."""

    def on(self, *target: str) -> "Pokea":
        return replace(self, target=target)

    def run(self, *args: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Runs a command that may fail."""
        return subprocess.run(
            [self.binary, *args, *self.target],
            input=stdin,
            cwd=self.cwd,
            env=self.env,
            capture_output=True,
            text=True,
        )

    def __call__(self, *args: str, stdin: str = "") -> str:
        """The output of a command that must succeed."""
        done = self.run(*args, stdin=stdin)
        if done.returncode != 0:
            raise AssertionError(f"`pokea {' '.join(args)}` failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def json(self, *args: str, stdin: str = "") -> list[Any]:
        return [json.loads(line) for line in self(*args, "--json", stdin=stdin).splitlines()]

    def states(self, event_id: str) -> list[str]:
        """The states of the events that have this id: the first, and its variants."""
        events = self.json("events", "list")
        return sorted(event["state"] for event in events if event["id"] == event_id)

    def wait_for(self, event_id: str, *states: str) -> None:
        wanted = sorted(states)
        eventually(lambda: self.states(event_id) == wanted, f"{event_id} to be {wanted}")
