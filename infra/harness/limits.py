"""The three sizes at which each limit in docs/limits.md is tried."""

KIB = 1024
MIB = 1024 * KIB


def around(limit: int) -> list[tuple[int, bool]]:
    """The limit, one more and ten times as much, each with whether it is within the limit."""
    return [(limit, True), (limit + 1, False), (10 * limit, False)]
