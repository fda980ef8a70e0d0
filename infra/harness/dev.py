"""The real `pokea dev`, in a folder of its own and under a memory cap."""

import json
import resource
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.cli import Pokea
from harness.loopback import HOST, clean_environment, running
from harness.stack import DESTINATION_KEY, SOURCE_KEYS

MEMORY_CAP = 512 * 1024 * 1024
"""The cap on all that `pokea dev` allocates, touched or not. It aborts if it asks for more."""

KEYS = SOURCE_KEYS | {"app": DESTINATION_KEY}


class Project:
    """A configuration and its data, which outlast any one `pokea dev`."""

    def __init__(self, binaries: Path, folder: Path, config: str, keys: dict[str, str]) -> None:
        # Threads' stacks count against the cap, so their number must not follow the machine's.
        env = clean_environment() | {"TOKIO_WORKER_THREADS": "2"}
        self.pokea = Pokea(binaries / "pokea", folder, env)
        self.data, self.log = folder / ".pokea", folder / "dev.log"
        (folder / "pokea.toml").write_text(config, encoding="utf-8")
        for name, key in keys.items():
            self.pokea("secret", "add", name, stdin=key)

    def set_variables(self, **variables: str) -> None:
        self.pokea = replace(self.pokea, env={**self.pokea.env, **variables})

    @contextmanager
    def dev(self, *options: str) -> Iterator["Dev"]:
        """Runs `pokea dev` for the length of the block, and then ends it with SIGKILL."""
        # With SIGXFSZ ignored, a write past the limit on a file's size fails as on a full disk.
        limits = f"trap '' XFSZ; ulimit -d {MEMORY_CAP // 1024}; exec \"$@\""
        command = ["sh", "-c", limits, "sh", str(self.pokea.binary), "dev", "--listen", "0"]
        endpoint = self.data / "inbox.url"
        endpoint.unlink(missing_ok=True)
        with running([*command, *options], self.pokea.env, self.pokea.cwd, self.log) as process:
            while not (endpoint.exists() and endpoint.read_text()):
                assert process.poll() is None, self.log.read_text()
                time.sleep(0.01)
            dev = Dev(process, endpoint.read_text())
            yield dev
            ended = process.poll() is not None and not dev.is_stopped
            assert not ended, f"it ended by itself:\n{self.log.read_text()[-2000:]}"

    def states(self) -> dict[str, str]:
        return {event["id"]: event["state"] for event in self.pokea.json("events", "list")}

    def attempts(self, event_id: str) -> list[dict[str, Any]]:
        """The attempts of the event's one delivery."""
        details = json.loads(self.pokea("events", "show", event_id, "--json"))
        return [attempt for delivery in details["deliveries"] for attempt in delivery["history"]]


class Dev:
    def __init__(self, process: subprocess.Popen[bytes], origin: str) -> None:
        self.process, self.origin = process, origin
        self.is_stopped = False

    def stop(self) -> None:
        """Ends the process cleanly, as Ctrl-C does."""
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait() == 0
        self.is_stopped = True

    def url(self, path: str = "kyc") -> str:
        return f"{self.origin}/webhooks/{path}"

    def connect(self, first_bytes: bytes = b"") -> socket.socket:
        port = int(self.origin.rpartition(":")[2])
        connection = socket.create_connection((HOST, port), timeout=120)
        connection.sendall(first_bytes)
        return connection

    def limit_files_to(self, size: int | None) -> None:
        """Makes the kernel refuse any write beyond `size` in a file. `None` lifts the limit."""
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        limits = (most if size is None else size, most)
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, limits)


def status_on(connection: socket.socket) -> int | None:
    """The status of the answer, or None if the connection ends without one. Closes it."""
    with connection, connection.makefile("rb") as answer:
        try:
            line = answer.readline()
        except ConnectionResetError:
            return None
    return int(line.split()[1]) if line else None
