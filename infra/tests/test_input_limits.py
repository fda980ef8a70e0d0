"""The limits on what a person writes: in pokea.toml, in a command's arguments, and as a key."""

import json
from dataclasses import replace

import pytest

from harness.cli import Pokea
from harness.limits import KIB, MIB, around
from harness.loopback import clean_environment

BASE = """
environment = "test"
sources.kyc.scheme = "myaza"
sources.returns.scheme = "alkax"
destinations.app.url = "https://app.example.com/hooks"
"""
ROUTE = '[[routes]]\nsource = "kyc"\nto = "app"\n'
CATCH_UP = 'sources.pay = { scheme = "stripe", catch_up = { secret = "api", every = "%dh" } }'


@pytest.fixture
def pokea(binaries, tmp_path):
    (tmp_path / "pokea.toml").write_text(BASE)
    return Pokea(binaries / "pokea", tmp_path, clean_environment())


def fan_out(count):
    url = "https://app.example.com/hooks"
    destinations = "".join(f'destinations.d{n}.url = "{url}"\n' for n in range(count))
    return destinations + "".join(ROUTE.replace('"app"', f'"d{n}"') for n in range(count))


def pointers(count):
    signed = "".join(f"{{/f{n}}}" for n in range(count))
    return f'schemes.own = {{ signature = "header:S", signed = "{signed}{{body}}" }}'


def symbols(count):
    """An expression of that many words and symbols, in lists of 100 with the `+` after each."""
    lists, rest = divmod(count - 1, 100)
    return f"{ROUTE}transform = '{(ones(49) + '+') * lists}{'- ' * rest}1'"


def ones(count):
    return f"[{','.join('1' * count)}]"


SETTINGS = {
    "name": (64, "64", lambda n: f'sources.{"a" * n}.scheme = "alkax"'),
    "timeout": (60, "60", lambda n: f'destinations.app.timeout = "{n}s"'),
    "retries": (1_000, "1000", lambda n: f"destinations.app.retries = {json.dumps(['1s'] * n)}"),
    "retry-wait": (30, "30", lambda n: f'destinations.app.retries = ["{n}d"]'),
    "rate": (1_000_000, "1000000", lambda n: f'destinations.app.rate = "{n}/s"'),
    "concurrency": (4_096, "4096", lambda n: f"destinations.app.concurrency = {n}"),
    "quarantine": (30, "30d", lambda n: f'sources.kyc.quarantine = "{n}d"'),
    "expect-every": (366, "366d", lambda n: f'sources.kyc.expect_every = "{n}d"'),
    "catch-up-every": (12, "12h", lambda n: CATCH_UP % n),
    "destinations": (32, "32", fan_out),
    "pointers": (64, "64 JSON pointers", pointers),
    "delay": (30, "30", lambda n: f'{ROUTE}delay = "{n}d"'),
    "expression": (8 * KIB, "8 KiB", lambda n: f"{ROUTE}transform = '\"{'x' * (n - 2)}\"'"),
}
"""Each setting's limit, the words that name it in an error, and the setting at a given size."""


@pytest.mark.parametrize(("limit", "advice", "setting"), SETTINGS.values(), ids=list(SETTINGS))
def test_a_setting_past_its_limit_is_refused_and_the_limit_is_named(pokea, limit, advice, setting):
    for size, fits in around(limit):
        (pokea.cwd / "pokea.toml").write_text(BASE + setting(size))
        done = pokea.run("doctor")
        assert done.returncode == (0 if fits else 2), done.stderr[-1000:]
        # The error quotes the line, so only its own words are searched.
        words = [line for line in done.stderr.splitlines() if "error" in line or "help" in line]
        assert fits or advice in "\n".join(words), done.stderr[-1000:]


@pytest.mark.parametrize(
    ("limit", "setting"), [(2_000, symbols), (500, lambda n: f"{ROUTE}transform = '{ones(n)}'")]
)
def test_an_expression_may_have_2000_symbols_and_a_list_500_items(pokea, limit, setting):
    for size, fits in around(limit):
        (pokea.cwd / "pokea.toml").write_text(BASE + setting(size))
        done = pokea.run("doctor")
        assert done.returncode == (0 if fits else 2), done.stderr[-1000:]
        # Ten times as much is also more text than an expression may have.
        assert fits or (f"more than {limit}" if size == limit + 1 else "8 KiB") in done.stderr


def add_key_from_a_variable(pokea, size):
    env = {**pokea.env, "POKEA_SECRET": "k" * size}
    return replace(pokea, env=env).run("secret", "add", "kyc")


def import_a_callbacks_secret(pokea, size):
    return pokea.run("callback", "returns", "order", f"try-{size}", "--import", stdin="k" * size)


def label_a_key(pokea, size):
    return pokea.run("secret", "add", "kyc", "--label", "a" * size, stdin=f"key-{size}")


def expect_a_key(pokea, hours):
    pokea("secret", "add", "kyc", stdin=f"key-{hours}")
    return pokea.run("secret", "expect", "kyc", "--within", f"{hours}h")


def try_routes_on_a_file(pokea, size):
    (pokea.cwd / "body.json").write_text("{}".ljust(size))
    return pokea.run("routes", "test", "--source", "returns", "body.json")


def name_a_stack(pokea, size):
    (pokea.cwd / str(size)).mkdir()
    return replace(pokea, cwd=pokea.cwd / str(size)).run("init", "--stack", "a" * size)


INPUTS = {
    "piped-key": (8 * KIB, lambda pokea, n: pokea.run("secret", "add", "kyc", stdin="k" * n)),
    "key-in-variable": (8 * KIB, add_key_from_a_variable),
    "callback-secret": (KIB, import_a_callbacks_secret),
    "label": (24, label_a_key),
    "expect": (24, expect_a_key),
    "file-of-bodies": (6 * MIB, try_routes_on_a_file),
    "stack-name": (64, name_a_stack),
}


@pytest.mark.parametrize(("limit", "command"), INPUTS.values(), ids=list(INPUTS))
def test_an_input_past_its_limit_is_refused_and_the_limit_is_named(pokea, limit, command):
    for size, fits in around(limit):
        done = command(pokea, size)
        assert done.returncode == (0 if fits else 2), done.stderr
        # No secret is read beyond 8 KiB, whatever its own limit is.
        assert fits or str(limit) in done.stderr or "over 8192 bytes" in done.stderr
