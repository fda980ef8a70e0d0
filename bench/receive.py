"""The receive function beside its peers. They take turns, so that noise falls on all alike."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from statistics import median

from . import report, workload
from .contestants import NODE, POKEA, PYTHON, STOCK, Bench
from .function import Function, Invocation

NAMES = [POKEA, STOCK, NODE, PYTHON]
KB = 1000
AWS_DELAY = 0.005
WARM_UP_EVENTS = 300

Samples = dict[str, list[float]]


def compare(bench: Bench, rounds: int) -> None:
    # No figure counts unless Pokea checks certificates.
    with bench.pokea("receive", AWS_CA_BUNDLE="") as stranger:
        _send(stranger, _new(1)[0], status=503)

    rows = [["Receive function, 1 KB unless stated", *NAMES, "Stock Rust ÷ Pokea"]]
    for title, unit, samples in _measures(bench, rounds):
        cells = [report.spread(samples[name], unit) if name in samples else "" for name in NAMES]
        rows.append([title, *cells, f"{median(samples[STOCK]) / median(samples[POKEA]):.2f}"])
    report.table(rows)


def _measures(bench: Bench, rounds: int) -> Iterator[tuple[str, str, Samples]]:
    def in_turn(
        measure: Callable[[str], float], delay: float = 0, names: list[str] = NAMES
    ) -> Samples:
        bench.aws.delay = delay
        samples: Samples = {name: [] for name in names}
        for turn in range(rounds):
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                bench.aws.forget()
                samples[name].append(measure(name))
        return samples

    def cold(name: str) -> float:
        with bench.receiver(name) as function:
            return _send(function, _new(1)[0]).since_start * 1000

    def memory(name: str) -> float:
        with bench.receiver(name) as function:
            _cpu(function, _new(100))
            return function.peak_megabytes()

    yield "Start to first 200", "ms", in_turn(cold)
    yield "The same, 5 ms per AWS call", "ms", in_turn(cold, AWS_DELAY)
    yield "Peak memory", "MB", in_turn(memory)

    with ExitStack() as stack:
        warm = {name: stack.enter_context(bench.receiver(name)) for name in NAMES}
        for function in warm.values():
            _cpu(function, _new(WARM_UP_EVENTS))

        def answer(size: int) -> Callable[[str], float]:
            return lambda name: (
                1000 * median(_send(warm[name], event).to_answer for event in _new(10, size))
            )

        def cpu(count: int, size: int) -> Callable[[str], float]:
            return lambda name: _cpu(warm[name], _new(count, size))

        def duplicate(name: str) -> float:
            events = _new(50)
            _cpu(warm[name], events)
            return _cpu(warm[name], events)

        def refusal(name: str) -> float:
            forged = [workload.request(workload.body(KB), key="wrong") for _ in range(100)]
            return _cpu(warm[name], forged, status=401)

        yield "Time to answer, 5 ms per AWS call", "ms", in_turn(answer(KB), AWS_DELAY)
        yield "The same, 100 KB", "ms", in_turn(answer(100 * KB), AWS_DELAY)
        yield "CPU per event", "ms", in_turn(cpu(100, KB))
        yield "CPU per event, 20 KB", "ms", in_turn(cpu(40, 20 * KB))
        yield "CPU per event, 100 KB", "ms", in_turn(cpu(20, 100 * KB))
        # The canned table does not apply the update that Powertools' duplicates depend on.
        yield "CPU per duplicate", "ms", in_turn(duplicate, names=[POKEA, STOCK, NODE])
        yield "CPU per refusal", "ms", in_turn(refusal)


def _new(count: int, size: int = KB) -> list[bytes]:
    return [workload.request(workload.body(size)) for _ in range(count)]


def _send(function: Function, event: bytes, status: int = 200) -> Invocation:
    invocation = function.invoke(event)
    assert invocation.reply.get("statusCode") == status, (invocation.reply, function.log()[-2000:])
    return invocation


def _cpu(function: Function, events: list[bytes], status: int = 200) -> float:
    """Milliseconds for each event, the work after the answer included."""
    before = function.cpu_seconds()
    for event in events:
        _send(function, event, status)
    return (function.cpu_seconds() - before) * 1000 / len(events)
