"""The tables of docs/performance.md."""

from dataclasses import dataclass
from pathlib import Path

from .cases import CASES, GROUPS, MEMORY_ALLOWANCE, MIB, WRITE_SECONDS, Case, Metric
from .machine import BenchError
from .results import Results, Series
from .systems import SYSTEMS

BEGIN = "<!-- scripts/bench --publish rewrites everything from here -->"
END = "<!-- to here -->"


def quantity(value: float, metric: Metric) -> str:
    """Three digits, which is already more than runs agree on."""
    if metric is not Metric.RATE:
        return f"{value / 1e3:.3g} s" if value >= 999.5 else f"{value:.3g} ms"
    if value >= 999_500:
        return f"{value / 1e6:.3g}M/s"
    return f"{value / 1e3:.3g}k/s" if value >= 999.5 else f"{value:.3g}/s"


@dataclass(frozen=True)
class Row:
    case: Case
    series: dict[str, Series]  # By system, Gyre first.
    baseline: Series | None  # Gyre's, of the case that this one is held against.

    @property
    def title(self) -> str:
        first = next(iter(self.series.values())).first
        notes = [quantity(first.offered_rate, Metric.RATE)] if self.case.paced else []
        if first.keys != self.case.setup.keys:
            notes.append(f"with {first.keys:,} keys instead")
        return self.case.title + (f" ({', '.join(notes)})" if notes else "")

    def value(self, system: str) -> float | None:
        return self.series[system].value if system in self.series else None

    def ratio(self, peer: str) -> float | None:
        """Gyre's figure over the peer's, if both count and had the same work."""
        ours, theirs = self.value("gyre"), self.value(peer)
        if not ours or not theirs:
            return None
        firsts = (self.series[system].first for system in ("gyre", peer))
        work = {(f.hardware, f.keys, f.seconds, f.offered_rate) for f in firsts}
        return ours / theirs if len(work) == 1 else None

    def baseline_ratio(self) -> float | None:
        """Gyre's figure over its own in the baseline, on the same terms."""
        ours = self.value("gyre")
        if not ours or self.baseline is None or not self.baseline.value:
            return None
        run, base = self.series["gyre"].first, self.baseline.first
        # A run that ends with its input is held against a baseline of full length.
        seconds = run.seconds if self.case.timed else WRITE_SECONDS
        same = (run.hardware, run.keys, seconds) == (
            base.hardware,
            base.keys,
            base.seconds,
        )
        return ours / self.baseline.value if same else None

    def verdict(self) -> str:
        case = self.case
        if case.target is None:
            return ""
        higher_wins = case.metric is Metric.RATE
        if case.peers:
            reached = self.ratio(case.peers[0])
            aim = f"{case.target:g}x {SYSTEMS[case.peers[0]].title}"
        elif case.baseline:
            reached = self.baseline_ratio()
            aim = f"{case.target:g}x `{case.baseline}`"
        else:
            reached = self.value("gyre")
            aim = quantity(case.target, case.metric)
        aim = f"{'≥' if higher_wins else '≤'} {aim}"
        if reached is None:
            return f"{aim}: not compared"
        run = self.series["gyre"].first
        if run.keys < case.setup.keys or (case.writes and run.seconds < case.seconds):
            return f"{aim}: too small a run to say"
        met = reached >= case.target if higher_wins else reached <= case.target
        return f"{aim}: {'met' if met else '**missed**'}"


def rows(results: Results, group: str) -> list[Row]:
    every = (
        Row(
            c,
            {s: results[c.name, s] for s in c.systems if (c.name, s) in results},
            results.get((c.baseline, "gyre")),
        )
        for c in CASES
        if c.group == group
    )
    return [row for row in every if row.series]


def _figure(row: Row, system: str) -> str:
    if system not in row.series:
        return ""
    series, metric = row.series[system], row.case.metric
    if series.value is None:
        return f"not counted: {series.first.flaw}"
    text = quantity(series.value, metric)
    if len(series.counted) > 1:
        spread = (max(series.counted) - min(series.counted)) / 2 / series.value
        text += f" ±{spread:.0%}"
    if len(series.counted) < len(series.figures):
        text += f" ({len(series.counted)} counted)"
    return text


def _ratios(row: Row) -> str:
    ratios = [(SYSTEMS[peer].title, row.ratio(peer)) for peer in row.case.peers]
    ratios.append((f"`{row.case.baseline}`", row.baseline_ratio()))
    return ", ".join(f"{ratio:.2f}x {peer}" for peer, ratio in ratios if ratio)


def _runs(row: Row) -> str:
    return ", ".join(
        dict.fromkeys(
            f"{len(s.figures)}" + (f" × {s.first.seconds} s" if row.case.timed else "")
            for s in row.series.values()
        )
    )


def _memory(row: Row) -> str:
    if "gyre" not in row.series:
        return ""
    peak = row.series["gyre"].peak_memory
    share = peak / row.case.setup.memory
    text = f"{peak / MIB:.0f} MiB, {share:.0%}"
    return text if share <= MEMORY_ALLOWANCE else f"**{text}: over**"


def _table(group: list[Row]) -> str:
    columns = {
        "case": [row.title for row in group],
        "`--cases`": [f"`{row.case.name}`" for row in group],
        **{s.title: [_figure(row, n) for row in group] for n, s in SYSTEMS.items()},
        "Gyre's ratio": [_ratios(row) for row in group],
        "target": [row.verdict() for row in group],
        "runs": [_runs(row) for row in group],
        "peak, of `--memory`": [_memory(row) for row in group],
    }
    filled = [[name, "---", *cells] for name, cells in columns.items() if any(cells)]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*filled))


def markdown(results: Results) -> str:
    firsts = [series.first for series in results.values()]
    hardware = "; ".join(sorted({figure.hardware for figure in firsts}))
    versions = ", ".join(sorted({figure.version for figure in firsts}, key=str.lower))
    parts = [f"Measured on {hardware}, with {versions}."]
    for group, heading in GROUPS.items():
        if found := rows(results, group):
            parts += [f"### {heading}", _table(found)]
    return "\n\n".join(parts)


def rewrite(page: Path, text: str) -> None:
    before, begin, rest = page.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not (begin and end):
        raise BenchError(f"{page} needs the lines {BEGIN} and {END}")
    page.write_text(f"{before}{BEGIN}\n\n{text}\n\n{END}{after}")
