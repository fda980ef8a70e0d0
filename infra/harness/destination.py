"""An application that records what Pokea sends it."""

from dataclasses import dataclass

from harness.loopback import Handler, Server
from harness.wait import eventually


@dataclass(frozen=True)
class Received:
    method: str
    path: str
    headers: dict[str, str]
    """With lower-case names."""
    body: bytes
    status: int
    """What it was answered."""


class Destination(Server):
    """Answers 200 on every path, unless `answers` has another status and body for it."""

    def __init__(self) -> None:
        self.requests: list[Received] = []
        self.answers: dict[str, tuple[int, bytes]] = {}
        self.failing: set[str] = set()
        """The ids of events that get 500 on any path."""
        super().__init__(Recorder)

    def attempts(self, event_id: str) -> list[Received]:
        return [r for r in self.requests if r.headers.get("pokea-event-id") == event_id]

    def deliveries(self, event_id: str) -> list[Received]:
        """The attempts that were answered 2xx."""
        return [attempt for attempt in self.attempts(event_id) if attempt.status < 300]

    def wait_for(self, event_id: str) -> Received:
        return eventually(lambda: self.deliveries(event_id), f"the delivery of {event_id}")[0]


class Recorder(Handler):
    server: Destination

    def serve(self) -> None:
        status, answer = self.server.answers.get(self.path, (200, b""))
        headers = {name.lower(): value for name, value in self.headers.items()}
        status = 500 if headers.get("pokea-event-id") in self.server.failing else status
        received = Received(self.command, self.path, headers, self.read_body(), status)
        self.server.requests.append(received)
        self.reply(status, {"content-type": "application/json"}, answer)

    do_GET = do_POST = serve
