"""The receive function beside its peers."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from statistics import median

from . import report
from .contestants import NODE, POKEA, PYTHON, STOCK, Bench
from .deliver import deliver, send
from .function import Function
from .latency import NONE, TYPICAL, Latency
from .report import Samples
from .workload import GITHUB_LARGEST, KINDS, LARGE, SMALL, Kind, Webhook

NAMES = [POKEA, STOCK, NODE, PYTHON]
WARM_UP_EVENTS = 100
EVENTS = 40


def compare(bench: Bench) -> None:
    # No figure counts unless Pokea checks certificates.
    with bench.pokea("receive", AWS_CA_BUNDLE="") as stranger:
        send(stranger, SMALL.new(), status=503)
    report.comparison(f"Receiving ({SMALL} unless stated)", NAMES, [*_cold(bench), *_warm(bench)])


def _cold(bench: Bench) -> Iterator[tuple[str, str, Samples]]:
    def start(name: str) -> float:
        with bench.receiver(name) as function:
            return send(function, SMALL.new()).since_start * 1000

    def memory(name: str) -> float:
        with bench.receiver(name) as function:
            _cpu(function, SMALL.many(WARM_UP_EVENTS))
            return function.peak_megabytes()

    yield "Start to first 200, with no latency", "ms", bench.in_turn(NAMES, NONE, start)
    yield "Start to first 200", "ms", bench.in_turn(NAMES, TYPICAL, start)
    yield "Peak memory", "MB", bench.in_turn(NAMES, NONE, memory)


def _warm(bench: Bench) -> Iterator[tuple[str, str, Samples]]:
    def row(
        title: str, latency: Latency, measure: Callable[[str], float], names: list[str] = NAMES
    ) -> tuple[str, str, Samples]:
        return title, "ms", bench.in_turn(names, latency, measure)

    def answer(kind: Kind) -> Callable[[str], float]:
        return lambda name: 1000 * median(send(warm[name], it).to_answer for it in kind.many(3))

    def cpu(kind: Kind) -> Callable[[str], float]:
        return lambda name: _cpu(warm[name], kind.many(EVENTS))

    def duplicate(is_delivered: bool) -> Callable[[str], float]:
        def measure(name: str) -> float:
            _cpu(warm[name], webhooks := SMALL.many(EVENTS))
            # Only Pokea's receiver looks at what has become of the first copy.
            if is_delivered and name == POKEA:
                deliver(bench, worker, webhooks)
            return _cpu(warm[name], webhooks)

        return measure

    def refusal(name: str) -> float:
        return _cpu(warm[name], [SMALL.new(key="wrong") for _ in range(EVENTS)], status=401)

    with ExitStack() as stack:
        bench.aws.latency = NONE
        warm = {name: stack.enter_context(bench.receiver(name)) for name in NAMES}
        worker = stack.enter_context(bench.consumer(POKEA))
        for function in warm.values():
            for kind in KINDS:
                _cpu(function, kind.many(WARM_UP_EVENTS))

        for kind in SMALL, GITHUB_LARGEST, LARGE:
            yield row(f"Time to answer: {kind}", TYPICAL, answer(kind))
        for kind in KINDS:
            yield row(f"CPU for an event: {kind}", NONE, cpu(kind))
        yield row("CPU for a duplicate of a delivered event", NONE, duplicate(True))
        yield row("CPU for a duplicate that no worker has taken", NONE, duplicate(False))
        yield row("CPU for a refusal", NONE, refusal)


def _cpu(function: Function, webhooks: list[Webhook], status: int = 200) -> float:
    """Milliseconds for each request, the work after the answer included."""
    before = function.cpu_seconds()
    for webhook in webhooks:
        send(function, webhook, status)
    return (function.cpu_seconds() - before) * 1000 / len(webhooks)
