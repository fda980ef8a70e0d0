"""Times `pokea catch-up` on a data folder that lacks ten of the events which an API lists."""

import json
import os
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from select import select
from typing import Any
from urllib.parse import parse_qs, urlsplit

from .contestants import CHECKOUT
from .function import peak_megabytes
from .report import table

MISSING = 10
PAGE = 100
CONFIG = """
environment = "bench"

[sources.payments]
scheme = "stripe"

[sources.payments.catch_up]
secret = "key"
api = "{api}"
url = "{url}"
expect = {{ "/api_version" = "2026", "/livemode" = "true" }}

[apis.unpaced]
{unpaced}
"""


class Events(ThreadingHTTPServer):
    """Stripe's list of `count` events of 2 KB, in which some are hidden at first."""

    def __init__(self, count: int) -> None:
        super().__init__(("127.0.0.1", 0), List)
        self.count, self.created = count, int(time.time()) - 60
        self.hidden = range(0, count, count // MISSING)
        threading.Thread(target=self.serve_forever, daemon=True).start()


class List(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Events

    def do_GET(self) -> None:
        after = parse_qs(urlsplit(self.path).query).get("starting_after")
        end = int(after[0].removeprefix("evt_")) if after else self.server.count
        numbers = range(max(end - PAGE, 0), end)
        event: dict[str, object] = {
            "created": self.server.created,
            "api_version": "2026",
            "livemode": True,
        }
        event["type"] = "invoice.paid"
        data = [
            {"id": f"evt_{n}", **event, "data": {"object": {"description": f"{n:08}" * 250}}}
            for n in reversed(numbers)
            if n not in self.server.hidden
        ]
        body = json.dumps({"data": data, "has_more": numbers.start > 0}).encode()
        self.send_response_only(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def catch_up(pokea: Path, folder: Path, *options: str) -> tuple[dict[str, Any], list[str]]:
    """The summary; and the time, the CPU time and the peak memory."""
    began = time.monotonic()
    command = [str(pokea), "catch-up", "payments", "--since", "1d", "--json", *options]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        assert process.stdout
        memory = 0.0
        # A process that has ended reports no memory, so read it until the summary comes.
        while not select([process.stdout], [], [], 0.01)[0]:
            with suppress(IndexError):
                memory = peak_megabytes(process.pid)
        summary = json.load(process.stdout)
        _, _, usage = os.wait4(process.pid, 0)
    seconds = (time.monotonic() - began, usage.ru_utime + usage.ru_stime)
    return summary, [*(f"{it:.1f} s" for it in seconds), f"{memory:.0f} MB"]


def measure(pokea: Path, count: int) -> list[list[str]]:
    stripe = (CHECKOUT / "shared/inbox/apis/stripe.toml").read_text()
    unpaced = stripe.replace("requests_per_second = 10", "requests_per_second = 60000")
    with tempfile.TemporaryDirectory() as scratch, Events(count) as events:
        folder, url = Path(scratch), f"http://127.0.0.1:{events.server_port}"
        config = folder / "pokea.toml"
        config.write_text(CONFIG.format(api="unpaced", url=url, unpaced=unpaced))
        add = [str(pokea), "secret", "add", "key"]
        subprocess.run(add, cwd=folder, input=b"key", capture_output=True, check=True)
        assert catch_up(pokea, folder)[0]["caught_up"] == count - MISSING

        events.hidden, rows = range(0), []
        for api, pace, options in [("unpaced", "None", ["--dry-run"]), ("stripe", "Stripe's", [])]:
            config.write_text(CONFIG.format(api=api, url=url, unpaced=unpaced))
            summary, figures = catch_up(pokea, folder, *options)
            assert (summary["listed"], summary["caught_up"]) == (count, MISSING)
            rows.append([f"{count:,}", pace, *figures])
        events.shutdown()
    return rows


def time_it(pokea: Path) -> None:
    rows = [row for count in (10_000, 100_000) for row in measure(pokea, count)]
    table([["Listed", "Rate limit", "Time", "CPU", "Peak memory"], *rows])
