"""A running web console, and the parts of its page as a person names them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

import httpx
from playwright.sync_api import Locator, Page

from harness.cli import Pokea
from harness.destination import Destination
from harness.dev import KEYS, Project
from harness.loopback import HOST, free_port, http, running
from harness.senders import Webhook
from harness.wait import eventually

CONFIG = """
environment = "sandbox"
sources.kyc.scheme = "myaza"
sources.returns.scheme = "alkax"
destinations.app = {{ url = "{url}/hooks", retries = [], give_up_on = [503] }}
routes = [{{ source = "kyc", to = "app" }}, {{ source = "returns", to = "app" }}]
"""


@dataclass(frozen=True)
class Console:
    origin: str
    token: str
    process: Popen[bytes]

    @property
    def link(self) -> str:
        return f"{self.origin}/#token={self.token}"

    def get(self, path: str, **headers: str) -> httpx.Response:
        headers = {"authorization": f"Bearer {self.token}"} | headers
        return http.get(self.origin + path, headers=headers)


@dataclass(frozen=True)
class Inbox:
    """A `pokea dev`, with its console and its one destination."""

    pokea: Pokea
    url: str
    console: Console
    app: Destination

    def send(self, webhook: Webhook, source: str = "kyc", status: int = 200) -> Webhook:
        assert webhook.send(f"{self.url}/webhooks/{source}").status_code == status
        return webhook


@contextmanager
def serving(pokea: Pokea, *args: str) -> Iterator[Console]:
    log = pokea.cwd / f"{args[0]}.log"
    log.unlink(missing_ok=True)
    with running([pokea.binary, *args, *pokea.target], pokea.env, pokea.cwd, log) as process:
        link = re.compile(r"(http://127\.0\.0\.1:\d+)/#token=(\w+)")
        found = eventually(lambda: link.search(log.read_text()), f"a link in {log}")
        yield Console(found[1], found[2], process)


@contextmanager
def start_inbox(binaries: Path, folder: Path) -> Iterator[Inbox]:
    with Destination() as app:
        pokea = Project(binaries, folder, CONFIG.format(url=app.url), KEYS).pokea
        listen = f"{HOST}:{free_port()}"
        with serving(pokea, "dev", "--listen", listen) as console:
            yield Inbox(pokea, f"http://{listen}", console, app)


def region(page: Page, name: str) -> Locator:
    return page.get_by_role("region", name=name, exact=True)


def press(within: Page | Locator, name: str) -> None:
    within.get_by_role("button", name=name, exact=True).click()


def follow(page: Page, name: str) -> None:
    page.get_by_role("link", name=name, exact=True).first.click()


def rows(page: Page) -> Locator:
    return page.locator(".events tbody tr")


def problems(page: Page) -> Locator:
    return page.get_by_role("list", name="Problems").get_by_role("listitem")


def state(page: Page) -> Locator:
    return page.locator(".heading .badge")


def find(page: Page, event_id: str) -> None:
    page.get_by_role("searchbox").fill(event_id)
    page.keyboard.press("Enter")
