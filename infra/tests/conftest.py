"""Fixtures for all the end-to-end tests."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect

from harness.browser import chromium, tab
from harness.checkout import FUNCTIONS, built
from harness.cli import Pokea
from harness.console import Inbox, region, start_inbox
from harness.destination import Destination
from harness.emulator import Emulator, start
from harness.loopback import clean_up_on_sigterm
from harness.stack import Stack, plain_config

clean_up_on_sigterm()


def pytest_sessionfinish(session: pytest.Session) -> None:
    """A test that cannot run has not passed."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def binaries(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """Copies of the debug binaries, which a build during the run leaves alone."""
    folder = tmp_path_factory.mktemp("binaries")
    for name in ("pokea", *(f"pokea-{function}" for function in FUNCTIONS)):
        shutil.copy(built(name), folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def emulator(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Emulator]:
    with start(tmp_path_factory.mktemp("emulator")) as emulator:
        yield emulator


@pytest.fixture(scope="module")
def app() -> Iterator[Destination]:
    with Destination() as destination:
        yield destination


@pytest.fixture(scope="module")
def new_stack(
    emulator: Emulator, binaries: Path, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[[str], Stack]]:
    """Makes a named stack, yet to be deployed. No function may be denied or run out of memory."""
    stacks: list[Stack] = []
    with ExitStack() as cleanup:

        def make(name: str) -> Stack:
            stacks.append(Stack(emulator, name, tmp_path_factory.mktemp(name), binaries))
            return cleanup.enter_context(stacks[-1])

        yield make
        assert [denial for stack in stacks for denial in stack.denials()] == []
        assert [stack.name for stack in stacks if "memory allocation of" in stack.log()] == []


@pytest.fixture
def pokea(binaries: Path, emulator: Emulator, tmp_path: Path) -> Pokea:
    """The command in an empty folder. Any call to AWS goes to the emulator."""
    return Pokea(binaries / "pokea", tmp_path, emulator.env)


@pytest.fixture(scope="module")
def stack(
    new_stack: Callable[[str], Stack], app: Destination, request: pytest.FixtureRequest
) -> Stack:
    """The module's own stack, with keys: Myaza as `kyc` and Alkax as `returns`, both to `app`."""
    stack = new_stack(request.path.stem.replace("_", "-"))
    stack.deploy(plain_config(app.url))
    stack.set_keys()
    return stack


@pytest.fixture
def inbox(binaries: Path, tmp_path: Path) -> Iterator[Inbox]:
    with start_inbox(binaries, tmp_path) as inbox:
        yield inbox


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser


@pytest.fixture
def blank(browser: Browser) -> Iterator[Page]:
    with tab(browser) as page:
        yield page


@pytest.fixture
def page(inbox: Inbox, blank: Page) -> Page:
    """The inbox's console, open at its overview."""
    blank.goto(inbox.console.link)
    expect(region(blank, "Destinations")).to_be_visible()
    return blank
