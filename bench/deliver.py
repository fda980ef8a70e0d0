"""The whole path, from a sender's request to the application's, beside the peers that have one."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from . import report, workload
from .contestants import NODE, POKEA, STOCK, Bench
from .function import Function, Invocation
from .latency import NONE, TYPICAL
from .report import Samples
from .workload import GITHUB_MEDIAN, LARGE, SHOPIFY_MEDIAN, STRIPE_MEDIAN, Kind, Webhook

NAMES = [POKEA, STOCK, NODE]
KINDS = [STRIPE_MEDIAN, SHOPIFY_MEDIAN, GITHUB_MEDIAN, LARGE]
WARM_UP_EVENTS = 100
BATCH = 10
# Longer than the worker trusts what it has read of a destination's pause.
QUIET_SECONDS = 1.05


@dataclass
class Trip:
    """One event's way through both functions, in milliseconds."""

    to_application: float
    cpu: float
    billed: float


def compare(bench: Bench) -> None:
    title = f"Receiving and delivering ({STRIPE_MEDIAN} unless stated)"
    report.comparison(title, NAMES, _measures(bench))


def _measures(bench: Bench) -> Iterator[tuple[str, str, Samples]]:
    def trip(name: str, kind: Kind) -> Trip:
        functions, webhook = (receivers[name], consumers[name]), kind.new()
        cpu = sum(function.cpu_seconds() for function in functions)
        received = send(receivers[name], webhook)
        consumed = deliver(bench, consumers[name], [webhook])
        cpu = sum(function.cpu_seconds() for function in functions) - cpu
        # The two functions run one after the other here, so the poller's time is added.
        to_queue = bench.aws.enqueued_at - received.handed
        from_queue = bench.aws.latency.poll + bench.aws.delivered_at - consumed.handed
        return Trip(
            (to_queue + from_queue) * 1000, cpu * 1000, (received.billed + consumed.billed) * 1000
        )

    def trips(kind: Kind, after: float = 0) -> dict[str, list[Trip]]:
        def second_trip(name: str) -> Trip:
            trip(name, kind)
            time.sleep(after)
            return trip(name, kind)

        return bench.in_turn(NAMES, TYPICAL, second_trip)

    def column(trips: dict[str, list[Trip]], field: str) -> Samples:
        return {name: [getattr(trip, field) for trip in own] for name, own in trips.items()}

    def enqueue(name: str, count: int) -> list[Webhook]:
        for webhook in (webhooks := STRIPE_MEDIAN.many(count)):
            send(receivers[name], webhook)
        return webhooks

    def batch(name: str) -> float:
        return deliver(bench, consumers[name], enqueue(name, BATCH)).billed * 1000

    def start(name: str) -> float:
        with bench.consumer(name) as consumer:
            return deliver(bench, consumer, enqueue(name, 1)).since_start * 1000

    def memory(name: str) -> float:
        with bench.consumer(name) as consumer:
            deliver(bench, consumer, enqueue(name, BATCH))
            return consumer.peak_megabytes()

    with ExitStack() as stack:
        receivers = {name: stack.enter_context(bench.receiver(name)) for name in NAMES}
        consumers = {name: stack.enter_context(bench.consumer(name)) for name in NAMES}
        bench.aws.latency = NONE
        bench.aws.forget()
        for name in NAMES:
            for kind in KINDS * WARM_UP_EVENTS:
                trip(name, kind)

        by_kind = {kind: trips(kind) for kind in KINDS}
        for kind, own in by_kind.items():
            yield f"Request to application: {kind}", "ms", column(own, "to_application")
        quiet = column(trips(STRIPE_MEDIAN, after=QUIET_SECONDS), "to_application")
        yield "Request to application, after a quiet second", "ms", quiet
        yield "CPU of both functions", "ms", column(by_kind[STRIPE_MEDIAN], "cpu")
        yield "Lambda time of both functions", "ms", column(by_kind[STRIPE_MEDIAN], "billed")
        yield "Lambda time for a batch of ten", "ms", bench.in_turn(NAMES, TYPICAL, batch)
        yield "Start to first delivery, with no latency", "ms", bench.in_turn(NAMES, NONE, start)
        yield "Peak memory of the consumer", "MB", bench.in_turn(NAMES, NONE, memory)


def send(receiver: Function, webhook: Webhook, status: int = 200) -> Invocation:
    invocation = receiver.invoke(webhook.event)
    assert invocation.reply.get("statusCode") == status, (invocation.reply, receiver.log()[-2000:])
    return invocation


def deliver(bench: Bench, consumer: Function, webhooks: list[Webhook]) -> Invocation:
    """Gives the consumer the whole queue as one batch, and checks that these bodies arrive."""
    messages, bench.aws.messages, bench.aws.delivered = bench.aws.messages, [], []
    invocation = consumer.invoke(workload.batch(messages))
    assert invocation.reply == {"batchItemFailures": []}, (invocation.reply, consumer.log()[-2000:])
    bodies = sorted(webhook.body for webhook in webhooks)
    assert sorted(bench.aws.delivered) == bodies, consumer.log()[-2000:]
    return invocation
