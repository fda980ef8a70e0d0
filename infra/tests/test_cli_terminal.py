"""What the command does only on a terminal."""

import json
import os
import pty
import shutil
import subprocess
import termios
from contextlib import suppress

import pytest

from harness.checkout import ROOT
from harness.cli import Pokea
from harness.loopback import clean_environment

HOSTILE = "\x1b]0;title\x07\x9b2J\u202e"


@pytest.fixture
def project(binaries, tmp_path):
    """A folder with one event, whose id and body try to act on a terminal."""
    shutil.copy(ROOT / "pokea.toml", tmp_path)
    env = clean_environment() | {"TERM": "xterm"}
    env.pop("NO_COLOR", None)
    pokea = Pokea(binaries / "pokea", tmp_path, env)
    command = [pokea.binary, "dev", "--listen", "0", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE) as dev:
        try:
            assert "listening" in json.loads(dev.stdout.readline())
            pokea("send", "kyc", "-", "--id", "evt_1", stdin=f"not JSON {HOSTILE}")
        finally:
            dev.terminate()
    return pokea


def on_terminal(pokea, *args, prompt=None, typed="", **env):
    """All that the command shows, with `typed` as the answer to `prompt`."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    shown = b""
    with subprocess.Popen([pokea.binary, *args], cwd=pokea.cwd, env=pokea.env | env, **streams):
        os.close(theirs)
        while prompt and prompt.encode() not in shown:
            shown += os.read(ours, 4096)
        # Turning the echo off discards whatever was typed before.
        while prompt and termios.tcgetattr(ours)[3] & termios.ECHO:
            os.sched_yield()
        os.write(ours, typed.encode())
        with suppress(OSError):  # How Linux reports the end.
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    return shown.decode()


def test_a_body_cannot_act_on_a_terminal(project):
    shown = on_terminal(project, "events", "show", "evt_1", "--body")
    assert shown == "not JSON \\u{1b}]0;title\\u{7}\\u{9b}2J\\u{202e}\r\n"


def test_no_color_turns_colour_off(project):
    assert "\x1b[" in on_terminal(project, "events", "list")
    assert "\x1b[" not in on_terminal(project, "events", "list", NO_COLOR="1")


def test_a_key_is_asked_for_and_not_shown(project):
    shown = on_terminal(project, "secret", "add", "kyc", prompt="Paste", typed="typed-key\n")
    assert "typed-key" not in shown
    keys = json.loads((project.cwd / ".pokea/source-keys.json").read_text())
    assert keys["kyc"][0] == {"key": "typed-key"}


@pytest.mark.parametrize(("answer", "is_erased"), [("n", False), ("y", True)])
def test_an_erasure_waits_for_a_yes(project, answer, is_erased):
    on_terminal(project, "events", "erase", "evt_1", prompt="for good?", typed=answer)
    assert (project.states("evt_1") == ["erased"]) == is_erased
