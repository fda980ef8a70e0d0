"""Markdown tables of medians."""

from collections.abc import Iterable
from statistics import median, quantiles

Samples = dict[str, list[float]]


def spread(samples: list[float], unit: str) -> str:
    """The median, then the first and third quartiles."""
    low, _, high = quantiles(samples, n=4, method="inclusive")
    return f"{_short(median(samples))} {unit} ({_short(low)} to {_short(high)})"


def comparison(title: str, names: list[str], rows: Iterable[tuple[str, str, Samples]]) -> None:
    """A column for each contestant, and the second's median divided by the first's."""
    lines = [[title, *names, f"{names[1]} ÷ {names[0]}"]]
    for label, unit, samples in rows:
        cells = [spread(samples[name], unit) if name in samples else "" for name in names]
        ratio = median(samples[names[1]]) / median(samples[names[0]])
        lines.append([label, *cells, f"{ratio:.2f}"])
    table(lines)


def table(rows: list[list[str]]) -> None:
    for row in rows[0], ["---"] * len(rows[0]), *rows[1:]:
        print("|", " | ".join(row), "|")
    print(flush=True)


def _short(value: float) -> str:
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
