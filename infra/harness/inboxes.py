"""An inbox that outlasts the version of Pokea that runs it: a data folder, or a stack."""

import json
import shutil
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.checkout import FUNCTIONS
from harness.cli import Pokea
from harness.dev import Project
from harness.released import Version
from harness.stack import Stack
from harness.unsigned import Unsigned
from harness.wait import eventually

SECRETS = ("SourceSecret", "DestinationSecret")


class Inbox(ABC):
    pokea: Pokea
    """The command of the version that ran last."""

    @abstractmethod
    def running(self, version: Version) -> AbstractContextManager[None]:
        """Has this version run the inbox for the length of the block."""

    @abstractmethod
    def url(self, path: str) -> str: ...

    @abstractmethod
    def wait_until(self, probe: Callable[[], object], what: str) -> None: ...

    @abstractmethod
    def without_worker(self) -> AbstractContextManager[None]:
        """Leaves new events unrouted during the block, where the worker is a separate program."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Copies all that is stored, as it is stored."""

    @abstractmethod
    def restore(self, folder: Path) -> None: ...

    def send(self, request: Unsigned) -> str:
        """Sends the request, and gives its outcome, such as `accepted` or `duplicate`."""
        response = request.signed().send(self.url(request.path))
        assert response.status_code in (200, 409), f"{response} for {request.body[:200]}"
        return str(response.headers.get("pokea-outcome", response.status_code))

    def events(self, *filters: str) -> dict[str, dict[str, Any]]:
        """The events that this version can read, by their keys."""
        lines = self.pokea.run("events", "list", "--json", *filters).stdout.splitlines()
        return {event["key"]: event for event in map(json.loads, lines)}

    def states(self, event_id: str) -> list[str]:
        return sorted(it["state"] for it in self.events().values() if it["id"] == event_id)

    def wait_for(self, event_id: str, *states: str) -> None:
        self.wait_until(lambda: self.states(event_id) == sorted(states), f"{event_id}: {states}")


class DataFolder(Inbox):
    def __init__(self, folder: Path, config: str) -> None:
        self.project = Project(Path(), folder, config, {})
        self.processes = ExitStack()

    @contextmanager
    def running(self, version: Version) -> Iterator[None]:
        self.project.pokea = replace(self.project.pokea, binary=version.binaries / "pokea")
        self.pokea = self.project.pokea
        self.start()
        with self.processes:
            yield

    def start(self) -> None:
        self.dev = self.processes.enter_context(self.project.dev())

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self.dev.stop()
        self.processes.close()
        yield
        self.start()

    def url(self, path: str) -> str:
        return self.dev.url(path)

    def wait_until(self, probe: Callable[[], object], what: str) -> None:
        eventually(probe, what)

    def without_worker(self) -> AbstractContextManager[None]:
        return nullcontext()

    def save(self, folder: Path) -> None:
        with self.stopped():
            shutil.copytree(self.project.data, folder / ".pokea")

    def restore(self, folder: Path) -> None:
        with self.stopped():
            shutil.rmtree(self.project.data)
            shutil.copytree(folder / ".pokea", self.project.data)


class Deployment(Inbox):
    def __init__(self, stack: Stack, config: str) -> None:
        self.stack, self.config = stack, config

    @contextmanager
    def running(self, version: Version) -> Iterator[None]:
        """Updates the stack in place, to that version's template and functions."""
        stack = self.stack
        shutil.copy(version.source / "template.yaml", stack.folder)
        shutil.rmtree(stack.folder / "functions")
        stack.binaries = version.binaries
        for function in FUNCTIONS:
            stack.package(function)
        endpoint = stack.outputs.get("Endpoint")
        stack.deploy(self.config)
        assert endpoint in (None, stack.outputs["Endpoint"]), "the update changed the URL"
        self.pokea = replace(stack.pokea, binary=version.binaries / "pokea")
        yield

    def url(self, path: str) -> str:
        return self.stack.url(path)

    def wait_until(self, probe: Callable[[], object], what: str) -> None:
        def sweep_and_probe() -> object:
            # On a busy machine a round can time out, and the next one makes up for it.
            sweeper = self.stack.outputs["SweepFunction"]
            self.stack.emulator.functions.invoke(FunctionName=sweeper, Payload="{}")
            return probe()

        if not probe():
            eventually(sweep_and_probe, what, seconds=400)

    def without_worker(self) -> AbstractContextManager[None]:
        return self.stack.proxy["worker"].breaking(lambda _: "error")

    def save(self, folder: Path) -> None:
        aws, outputs = self.stack.emulator, self.stack.outputs
        pages = aws.dynamodb.get_paginator("scan").paginate(TableName=outputs["Table"])
        listed = aws.s3.list_objects_v2(Bucket=outputs["Bucket"])["Contents"]
        stored = {
            "items": [item for page in pages for item in page["Items"]],
            "objects": {
                name: aws.s3.get_object(Bucket=outputs["Bucket"], Key=name)["Body"].read().decode()
                for name in (entry["Key"] for entry in listed)
            },
            "secrets": {
                name: aws.secrets.get_secret_value(SecretId=outputs[name])["SecretString"]
                for name in SECRETS
            },
        }
        text = json.dumps(stored, indent=1, default=lambda binary: b64encode(binary).decode())
        (folder / "stack.json").write_text(text)

    def restore(self, folder: Path) -> None:
        aws, outputs = self.stack.emulator, self.stack.outputs
        stored = json.loads((folder / "stack.json").read_text(), object_hook=decode_binary)
        for name, text in stored["secrets"].items():
            aws.secrets.put_secret_value(SecretId=outputs[name], SecretString=text)
        for name, text in stored["objects"].items():
            aws.s3.put_object(Bucket=outputs["Bucket"], Key=name, Body=text.encode())
        for item in stored["items"]:
            aws.dynamodb.put_item(TableName=outputs["Table"], Item=item)


def decode_binary(value: dict[str, Any]) -> dict[str, Any]:
    return {"B": b64decode(value["B"])} if value.keys() == {"B"} else value
