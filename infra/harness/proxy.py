"""Stands between a function and the emulator: records each call, and breaks some on request."""

import json
import re
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Literal
from urllib.parse import urlsplit

from harness.iam import Request, requests_of
from harness.loopback import Handler, Server

Fault = Literal[
    "reset",
    "reset_after_effect",
    "stall",
    "error",
    "error_after_effect",
    "throttle",
    "expired",
    "lag",
]

HOP_BY_HOP = {"connection", "content-length", "expect", "transfer-encoding"}


@dataclass
class Call:
    service: str
    """As the signature names it: `dynamodb`, `sqs`, `s3`, `secretsmanager`..."""
    operation: str
    """Such as `PutItem`; the HTTP method for a service that has no target header."""
    requests: tuple[Request, ...] = ()
    """What IAM would be asked."""
    index: bool = False
    """Whether the call reads one of the table's indexes."""
    fault: Fault | None = None
    denial: str | None = None
    """What IAM said, if it refused the call."""


Rule = Callable[[Call], Fault | None]
Answer = tuple[int, dict[str, str], bytes]


class Proxy(Server):
    def __init__(self, upstream: str) -> None:
        self.upstream = urlsplit(upstream).netloc
        self.calls: list[Call] = []
        self.taken = 0
        self.rule: Rule = lambda _: None
        self.canned: dict[str, tuple[int, bytes]] = {}
        """Answers that replace the emulator's, by IAM action."""
        self.mended = threading.Event()
        super().__init__(Forwarder)

    def take_requests(self) -> set[Request]:
        """What IAM would have been asked since this was last called, less the refused calls."""
        calls = self.calls[self.taken :]
        self.taken += len(calls)
        return {request for call in calls if not call.denial for request in call.requests}

    @contextmanager
    def breaking(self, rule: Rule) -> Iterator[None]:
        """Asks `rule` about each call during the block. A stall lasts until the block ends."""
        self.mended = threading.Event()
        before, self.rule = self.rule, rule
        try:
            yield
        finally:
            self.rule = before
            self.mended.set()

    @contextmanager
    def watching(self) -> Iterator[list[Call]]:
        """A list that, after the block, holds the calls made during it."""
        start = len(self.calls)
        seen: list[Call] = []
        yield seen
        seen.extend(self.calls[start:])


class StaleSecrets(Proxy):
    """After a secret is written, its next two reads give the value from before."""

    def __init__(self, upstream: str) -> None:
        super().__init__(upstream)
        self.RequestHandlerClass = StaleForwarder
        self.last_read: dict[str, Answer] = {}
        self.stale: dict[str, list[Answer]] = {}


def down(service: str, fault: Fault = "error") -> Rule:
    """Every call to the service fails."""
    return lambda call: fault if call.service == service else None


def once(operation: str, fault: Fault) -> Rule:
    """The next such call fails."""
    left = [fault]
    return lambda call: left.pop() if call.operation == operation and left else None


class Forwarder(Handler):
    server: Proxy

    def serve(self) -> None:
        body = self.read_body()
        if "authorization" not in self.headers:  # A link that the emulator gave out.
            return self.reply(*self.forward(Call("", self.command), body))
        _, _, region, service, *_ = self.headers["authorization"].split("/")
        target = self.headers.get("x-amz-target")
        requests = tuple(requests_of(service, region, self.command, self.path, target, body))
        call = Call(service, (target or self.command).split(".")[-1], requests)
        call.index = call.operation == "Query" and b'"IndexName"' in body
        mended = self.server.mended
        call.fault = self.server.rule(call)
        self.server.calls.append(call)

        if canned := self.server.canned.get(requests[0].action):
            return self.reply(canned[0], {"content-type": "application/json"}, canned[1])
        # Only an index can lag. Any other call would be answered 200 without having happened.
        is_sound = call.fault is None or (call.fault == "lag" and not call.index)
        if is_sound or call.fault in ("reset_after_effect", "error_after_effect"):
            answer = self.forward(call, body)
            if is_sound:
                return self.reply(*answer)
        if call.fault in ("error", "error_after_effect"):
            return self.refuse(call, 500, "InternalError")
        if call.fault == "throttle":
            slow = (503, "SlowDown") if call.service == "s3" else (400, "ThrottlingException")
            return self.refuse(call, *slow)
        if call.fault == "expired":
            return self.refuse(call, 400, "ExpiredTokenException")
        if call.fault == "lag":
            return self.reply(200, {}, b'{"Items": []}')
        if call.fault == "stall":
            mended.wait()
        return self.reset()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def forward(self, call: Call, body: bytes) -> Answer:
        headers = {name: value for name, value in self.headers.items() if name.lower() != "expect"}
        with closing(HTTPConnection(self.server.upstream)) as upstream:
            # A client that takes this for its HTTP proxy sends the whole URL.
            path = re.sub(r"^http://[^/]*", "", self.path)
            upstream.request(self.command, path, body, headers)
            response = upstream.getresponse()
            content = response.read()
        if response.status >= 400 and b"AccessDenied" in content:
            call.denial = content.decode()
        kept = {k: v for k, v in response.getheaders() if k.lower() not in HOP_BY_HOP}
        return response.status, kept, content

    def refuse(self, call: Call, status: int, code: str) -> None:
        xml = f"<Error><Code>{code}</Code></Error>"
        text = xml if call.service == "s3" else json.dumps({"__type": code})
        self.reply(status, {}, text.encode())

    def reset(self) -> None:
        no_linger = struct.pack("ii", 1, 0)
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
        self.connection.close()
        self.close_connection = True


class StaleForwarder(Forwarder):
    server: StaleSecrets

    def forward(self, call: Call, body: bytes) -> Answer:
        answer, server = super().forward(call, body), self.server
        if call.operation == "PutSecretValue":
            secret = json.loads(body)["SecretId"]
            server.stale[secret] = [server.last_read[secret]] * 2
        elif call.operation == "GetSecretValue":
            secret = json.loads(body)["SecretId"]
            server.last_read[secret] = answer
            return (server.stale.get(secret) or [answer]).pop()
        return answer
