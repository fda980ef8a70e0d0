"""One function's process, under its own Lambda Runtime API."""

import ctypes
import json
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Self

from .wire import Request, Response, Server

PATIENCE_SECONDS = 60
LAMBDA = {
    "AWS_LAMBDA_FUNCTION_NAME": "bench",
    "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
    "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "512",
}


def peak_megabytes(pid: int) -> float:
    """Of a running process. `ru_maxrss` would count the memory of the parent that forked it."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


@dataclass
class Invocation:
    """Times are in seconds."""

    reply: Any
    handed: float
    """When the function got the event, by `time.perf_counter`."""
    since_start: float
    to_answer: float
    billed: float


class Function:
    """Starts with its first event, and gets each event only once it has asked for one."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._command = command
        self._events: SimpleQueue[bytes] = SimpleQueue()
        self._ended: SimpleQueue[Invocation] = SimpleQueue()
        self._answered: tuple[Request, float] | None = None
        self._started = self._handed = 0.0
        self._process: subprocess.Popen[bytes] | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._api = Server(self._handle)
        self._environment = LAMBDA | environment | {"AWS_LAMBDA_RUNTIME_API": self._api.address}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._events.put(b"")
        self._api.close()
        self._log.close()

    def invoke(self, event: bytes) -> Invocation:
        """Returns once the function has asked for its next event."""
        self._events.put(event)
        if not self._process:
            self._started = time.perf_counter()
            self._process = subprocess.Popen(
                self._command, env=self._environment, stdout=self._log, stderr=self._log
            )
        try:
            return self._ended.get(timeout=PATIENCE_SECONDS)
        except Empty:
            raise TimeoutError(f"{self._command[0]} did not answer: {self.log()}") from None

    def cpu_seconds(self) -> float:
        """User and system time of all its threads."""
        if not self._process:
            return 0
        clock = ctypes.c_int()
        assert ctypes.CDLL(None).clock_getcpuclockid(self._process.pid, ctypes.byref(clock)) == 0
        return time.clock_gettime(clock.value)

    def peak_megabytes(self) -> float:
        assert self._process
        return peak_megabytes(self._process.pid)

    def log(self) -> str:
        self._log.seek(0)
        return self._log.read().decode()

    def _handle(self, request: Request) -> Response:
        now = time.perf_counter()
        if request.method == "POST":
            self._answered = request, now
            return Response(status=202)
        if self._answered:
            (answer, at), self._answered = self._answered, None
            times = at - self._started, at - self._handed, now - self._handed
            self._ended.put(Invocation(json.loads(answer.body), self._handed, *times))
        event = self._events.get()
        headers = {
            "Content-Type": "application/json",
            "Lambda-Runtime-Aws-Request-Id": "00000000-0000-4000-8000-000000000000",
            "Lambda-Runtime-Deadline-Ms": str(int(time.time() + 90) * 1000),
            "Lambda-Runtime-Invoked-Function-Arn": "arn:aws:lambda:us-east-1:1:function:bench",
            "Lambda-Runtime-Trace-Id": "Root=1-6b36ec80-000000000000000000000001;Sampled=0",
        }
        self._handed = time.perf_counter()
        return Response(event, headers=headers)
