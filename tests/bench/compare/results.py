"""Figures, as JSON Lines that any number of runs append to."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from .machine import BenchError


@dataclass(frozen=True)
class Figure:
    """One round of one case on one system."""

    case: str
    system: str
    run: str  # When the command began, in ISO 8601.
    hardware: str
    version: str
    keys: int
    seconds: int
    offered_rate: int  # 0 unless the case is paced.
    value: float  # In the unit of the case's metric.
    peak_memory: int  # Of the largest node, since the figure before or since its start.
    flaw: str  # Why it does not count, if it does not.


@dataclass(frozen=True)
class Series:
    """The rounds of one case on one system, all from one run."""

    figures: list[Figure]

    @property
    def first(self) -> Figure:
        return self.figures[0]

    @property
    def counted(self) -> list[float]:
        return [figure.value for figure in self.figures if not figure.flaw]

    @property
    def value(self) -> float | None:
        return statistics.median(self.counted) if self.counted else None

    @property
    def peak_memory(self) -> int:
        return max(figure.peak_memory for figure in self.figures)


Results = dict[tuple[str, str], Series]  # By case and system.


def append(path: Path, figure: Figure) -> None:
    with path.open("a") as file:
        print(json.dumps(asdict(figure)), file=file)


def read(path: Path) -> list[Figure]:
    try:
        lines = path.read_text().splitlines()
        return [Figure(**json.loads(line)) for line in lines if line]
    except (OSError, TypeError, ValueError) as error:
        raise BenchError(
            f"{path} is not a readable file of results: {error}"
        ) from error


def merge(figures: Iterable[Figure]) -> Results:
    """Keeps, for each case and system, the latest run and not the best."""
    results: Results = {}
    for figure in sorted(dict.fromkeys(figures), key=lambda figure: figure.run):
        key = (figure.case, figure.system)
        if key not in results or results[key].first.run != figure.run:
            results[key] = Series([])
        results[key].figures.append(figure)
    return results
