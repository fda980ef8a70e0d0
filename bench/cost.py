"""Prices the requests, items and log lines of the real functions."""

import re
from collections import Counter
from collections.abc import Callable
from math import ceil

from . import report, workload
from .contestants import CHECKOUT, Bench
from .deliver import deliver, send
from .function import Function, Invocation
from .latency import TYPICAL
from .workload import KINDS, Kind

EVENTS = 50
RETENTION_MONTHS = 3
MINUTES_A_MONTH = 30 * 24 * 60
GB = 2**30
TEMPLATE = (CHECKOUT / "template.yaml").read_text()

# US dollars for a million, in us-east-1 on x86_64, before any free tier.
PRICES = {
    "gateway requests": 1.00,
    "invocations": 0.20,
    "MB-milliseconds": 0.0166667 / 1024,
    "write units": 0.625,
    "read half-units": 0.0625,
    "SQS requests": 0.40,
    "S3 puts and lists": 5.00,
    "S3 gets": 0.40,
    "secret reads": 5.00,
    "log bytes": 0.50e6 / GB,
    # Point-in-time recovery is billed on the items, and not on the indexes.
    "item byte-months": (0.25 + 0.20) * 1e6 / GB,
    "index byte-months": 0.25e6 / GB,
    "S3 byte-months": 0.023e6 / GB,
}
PARTS = {
    "Gateway": ["gateway requests"],
    "Lambda": ["invocations", "MB-milliseconds"],
    "DynamoDB requests": ["write units", "read half-units"],
    "SQS": ["SQS requests"],
    "S3 requests": ["S3 puts and lists", "S3 gets"],
    "Logs": ["log bytes"],
    "Storage for 90 days, with backups": [name for name in PRICES if "byte-months" in name],
}

# What AWS adds, which no local run can count.
LOG_LINE_OVERHEAD = 26
GATEWAY_LOG_BYTES = 170 + LOG_LINE_OVERHEAD
MEGABYTES_FOR_ONE_CPU = 1769
IDLE_POLLS_A_MINUTE = 5 * 3

# What the sweeper spends on an object over the months, by its code: a ticket and its index entry
# are added and removed, and the event is read twice and removed.
PURGE = {"write units": 6, "read half-units": 6}

Usage = dict[str, float]


class Meter:
    """Adds up a function's invocations and logs."""

    def __init__(self, name: str, function: Function) -> None:
        memory = re.search(rf"Code: functions/{name}\s+MemorySize: (\d+)", TEMPLATE)
        assert memory, f"the template gives {name} no size"
        self._megabytes = int(memory[1])
        self._function = function
        self._seconds: list[float] = []

    def run(self, usage: Counter[str], invoke: Callable[[], Invocation]) -> None:
        cpu, logged = self._function.cpu_seconds(), len(self._function.log())
        billed = invoke().billed
        # Lambda gives a function only a share of a CPU.
        slowdown = max(0, MEGABYTES_FOR_ONE_CPU / self._megabytes - 1)
        self._seconds.append(billed + (self._function.cpu_seconds() - cpu) * slowdown)
        log = self._function.log()[logged:]
        assert '"ERROR"' not in log, log
        usage["invocations"] += 1
        usage["log bytes"] += len(log) + log.count("\n") * LOG_LINE_OVERHEAD

    def megabyte_milliseconds(self) -> int:
        """Of the fastest invocation, since the others also measure this machine's load."""
        return ceil(min(self._seconds) * 1000) * self._megabytes


def count(bench: Bench) -> None:
    bench.aws.latency = TYPICAL
    lives = [_life(bench, kind) for kind in KINDS]

    def row(title: str, cell: Callable[[Usage], str]) -> list[str]:
        return [title, *map(cell, lives)]

    def dollars(title: str, names: list[str]) -> list[str]:
        return row(title, lambda usage: f"${_price(usage, names):.2f}")

    report.table(
        [
            ["A million events to one destination", *map(str, KINDS)],
            row("Item, in bytes", lambda it: f"{it['item byte-months'] / RETENTION_MONTHS:.0f}"),
            row("Write units an event", lambda it: f"{it['write units']:.1f}"),
            *(dollars(title, names) for title, names in PARTS.items()),
            dollars("**Total**", list(PRICES)),
        ]
    )
    _idle(bench)


def _life(bench: Bench, kind: Kind) -> Usage:
    """An event's average, on warm functions, with each in a batch of its own."""
    with bench.pokea("receive") as receiver, bench.pokea("worker") as worker:
        usage = bench.aws.usage
        receiving, working = Meter("receive", receiver), Meter("worker", worker)

        def one_event() -> None:
            webhook = kind.new()
            receiving.run(usage, lambda: send(receiver, webhook))
            working.run(usage, lambda: deliver(bench, worker, [webhook]))
            # Lambda's poller receives the message, and deletes it.
            usage.update({"gateway requests": 1, "SQS requests": 2})
            usage["log bytes"] += GATEWAY_LOG_BYTES

        bench.aws.forget()
        one_event()
        bench.aws.forget()
        for _ in range(EVENTS):
            one_event()
    for meter in receiving, working:
        usage["MB-milliseconds"] += meter.megabyte_milliseconds() * EVENTS
    usage.update({name: n * len(bench.aws.objects) for name, n in PURGE.items()})
    items, indexes = bench.aws.table.stored_bytes()
    stored = {"item": items, "index": indexes, "S3": sum(map(len, bench.aws.objects.values()))}
    for name, size in stored.items():
        usage[f"{name} byte-months"] = size * RETENTION_MONTHS
    return _average(usage, EVENTS)


def _idle(bench: Bench) -> None:
    with bench.pokea("sweep") as sweeper:
        sweeper.invoke(workload.SWEEP)
        bench.aws.forget()
        meter = Meter("sweep", sweeper)
        for _ in range(EVENTS):
            meter.run(bench.aws.usage, lambda: sweeper.invoke(workload.SWEEP))
        bench.aws.usage["MB-milliseconds"] = meter.megabyte_milliseconds() * EVENTS
        metrics = sweeper.log().splitlines()[-1].count('"Name"')
    sweep = _price(_average(bench.aws.usage, EVENTS), list(PRICES))
    polls = IDLE_POLLS_A_MINUTE * PRICES["SQS requests"]
    alarms = len(re.findall(r"Type: AWS::CloudWatch::Alarm$", TEMPLATE, re.MULTILINE))
    dashboards = TEMPLATE.count("Type: AWS::CloudWatch::Dashboard")
    parts = {
        "The sweeper, each minute": sweep * MINUTES_A_MONTH / 1e6,
        "Lambda polling the empty queue": polls * MINUTES_A_MONTH / 1e6,
        "Two secrets": 2 * 0.40,
        f"The sweeper's {metrics} metrics": metrics * 0.30,
        f"{alarms} alarms": alarms * 0.10,
        f"{dashboards} dashboard": dashboards * 3.00,
    }
    parts["**Total**"] = sum(parts.values())
    rows = [[title, f"${dollars:.2f}"] for title, dollars in parts.items() if dollars]
    report.table([["An idle month", "Cost"], *rows])


def _average(usage: Counter[str], count: int) -> Usage:
    return {name: usage[name] / count for name in PRICES}


def _price(usage: Usage, names: list[str]) -> float:
    return sum(usage[name] * PRICES[name] for name in names)
