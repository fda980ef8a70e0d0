"""Markdown tables of medians."""

from statistics import median, quantiles


def spread(samples: list[float], unit: str) -> str:
    """The median, then the first and third quartiles."""
    low, _, high = quantiles(samples, n=4, method="inclusive")
    return f"{_short(median(samples))} {unit} ({_short(low)} to {_short(high)})"


def table(rows: list[list[str]]) -> None:
    for row in rows[0], ["---"] * len(rows[0]), *rows[1:]:
        print("|", " | ".join(row), "|")
    print(flush=True)


def _short(value: float) -> str:
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
