"""The worker's cold start, and a batch beside a single delivery."""

from . import report, workload
from .contestants import Bench
from .function import Function, Invocation
from .receive import AWS_DELAY, KB

DESTINATION_DELAY = 0.05


def measure(bench: Bench, rounds: int) -> None:
    cold, single, batch, cpu, memory = ([0.0] * rounds for _ in range(5))
    with bench.pokea("receive") as receiver:

        def stored(count: int) -> list[bytes]:
            return store(bench, receiver, [workload.body(KB) for _ in range(count)])

        for turn in range(rounds):
            with bench.pokea("worker") as worker:
                bench.aws.delay = bench.aws.destination_delay = 0
                cold[turn] = deliver(bench, worker, stored(1)).since_start * 1000
                # Opens the connections that a batch needs.
                deliver(bench, worker, stored(10))
                bench.aws.delay, bench.aws.destination_delay = AWS_DELAY, DESTINATION_DELAY
                single[turn] = deliver(bench, worker, stored(1)).to_answer * 1000
                before = worker.cpu_seconds()
                batch[turn] = deliver(bench, worker, stored(10)).to_answer * 1000
                cpu[turn] = (worker.cpu_seconds() - before) * 100
                memory[turn] = worker.peak_megabytes()
    report.table(
        [
            ["Worker, 1 KB to an HTTPS destination", "Pokea"],
            ["Start to the first delivery recorded", report.spread(cold, "ms")],
            ["One delivery, 5 ms per AWS call and 50 ms there", report.spread(single, "ms")],
            ["A batch of ten, the same", report.spread(batch, "ms")],
            ["CPU per event in that batch", report.spread(cpu, "ms")],
            ["Peak memory", report.spread(memory, "MB")],
        ]
    )


def store(bench: Bench, receiver: Function, bodies: list[bytes]) -> list[bytes]:
    """Leaves the bodies' pointers in the queue."""
    for body in bodies:
        assert receiver.invoke(workload.request(body)).reply["statusCode"] == 200
    assert len(bench.aws.messages) == len(bodies)
    return bodies


def deliver(bench: Bench, worker: Function, bodies: list[bytes]) -> Invocation:
    """Gives the worker the whole queue as one batch, and checks that these bodies arrive."""
    messages, bench.aws.messages, bench.aws.delivered = bench.aws.messages, [], []
    invocation = worker.invoke(workload.batch(messages))
    assert invocation.reply == {"batchItemFailures": []}, (invocation.reply, worker.log()[-2000:])
    assert sorted(bench.aws.delivered) == sorted(bodies), worker.log()[-2000:]
    return invocation
