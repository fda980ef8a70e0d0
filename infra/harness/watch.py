"""Gives `cargo lambda watch` what it lacks: a table, a bucket, keys, and a queue that calls it."""

import shlex
import subprocess
import sys
import tempfile
import threading
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from harness import emulator
from harness.checkout import ROOT, TOOLS
from harness.destination import Destination
from harness.loopback import HOST, clean_up_on_sigterm, http
from harness.stack import Stack

COMMAND = [str(TOOLS / "sam/bin/cargo-lambda"), "lambda", "watch", "--invoke-address", HOST]
PORT = 9000
DEMO = f"http://{HOST}:0"
"""How pokea.toml names a destination that is only for trying things."""


@contextmanager
def surroundings(stack: Stack, app: Destination, port: int) -> Iterator[dict[str, str]]:
    """Deploys the checkout's pokea.toml, and gives the variables that the functions need.

    The stack's own functions are never run: its queue goes to the worker that `port` serves.
    """
    aws = stack.emulator
    config = (ROOT / "pokea.toml").read_text(encoding="utf-8-sig").replace(DEMO, app.url)
    stack.deploy(config, Environment=tomllib.loads(config)["environment"])
    aws.events.disable_rule(Name=stack.outputs["SweepRule"])
    worker = stack.outputs["WorkerFunction"]
    [mapping] = aws.functions.list_event_source_mappings(FunctionName=worker)["EventSourceMappings"]
    aws.functions.update_event_source_mapping(UUID=mapping["UUID"], Enabled=False)
    stack.set_keys()

    settings = aws.functions.get_function_configuration(FunctionName=worker)
    stop = threading.Event()
    threading.Thread(target=feed_worker, args=(stack, port, stop), daemon=True).start()
    try:
        yield aws.env | settings["Environment"]["Variables"]
    finally:
        stop.set()


def feed_worker(stack: Stack, port: int, stop: threading.Event) -> None:
    """Gives each message to the worker once. The sweeper finds any work that fails."""
    sqs, queue = stack.emulator.sqs, stack.outputs["QueueUrl"]
    worker = f"http://{HOST}:{port}/2015-03-31/functions/pokea-worker/invocations"
    while not stop.wait(0.2):
        for message in sqs.receive_message(QueueUrl=queue).get("Messages", []):
            sqs.delete_message(QueueUrl=queue, ReceiptHandle=message["ReceiptHandle"])
            record = {"messageId": message["MessageId"], "body": message["Body"]}
            with suppress(httpx.TransportError):
                # The first invocation waits for the worker to compile.
                http.post(worker, json={"Records": [record]}, timeout=None)


def main() -> None:
    clean_up_on_sigterm()
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as state,
        tempfile.TemporaryDirectory() as project,
        emulator.start(Path(state)) as aws,
        Destination() as app,
        Stack(aws, "watch", Path(project), binaries=Path(project)) as stack,
        surroundings(stack, app, PORT) as env,
    ):
        shared = {name: value for name, value in env.items() if name.startswith(("AWS_", "PATH"))}
        exports = (f"export {name}={shlex.quote(value)}\n" for name, value in shared.items())
        (TOOLS / "watch.env").write_text("".join(exports))
        print("In another terminal, run `. .tools/watch.env` and use `--stack watch`.", flush=True)
        subprocess.call([*COMMAND, *sys.argv[1:]], env=env, cwd=ROOT)


if __name__ == "__main__":
    main()
