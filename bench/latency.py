"""How long the services take to answer, in seconds. docs/performance.md gives the sources."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Latency:
    dynamodb: float = 0
    sqs: float = 0
    s3: float = 0
    secrets: float = 0
    poll: float = 0
    """From SQS's answer until Lambda hands the message to a function."""
    application: float = 0


NONE = Latency()
TYPICAL = Latency(dynamodb=0.005, sqs=0.010, s3=0.030, secrets=0.020, poll=0.006, application=0.05)
