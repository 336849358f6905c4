"""The options of scripts/bench."""

import argparse
import resource
import signal
import sys
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from . import chart, report, results
from .cases import CASES, GROUPS
from .machine import BenchError
from .session import PACE, Plan, Session
from .systems import SYSTEMS

ROOT = Path(__file__).resolve().parents[3]
WORK = ROOT / "build" / "bench"
PAGE = ROOT / "docs" / "performance.md"


def _names(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            message = f"there is no {min(unknown)!r}. Choose from: {', '.join(known)}"
            raise argparse.ArgumentTypeError(message)
        return text.split(",")

    return parse


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Measures Gyre beside Valkey, Kvrocks and etcd, on loopback.",
        epilog="Example: scripts/bench --cases set --systems gyre --seconds 5",
        allow_abbrev=False,
    )
    cases = _names([*GROUPS, *(case.name for case in CASES)])
    add = parser.add_argument
    # fmt: off
    add("--cases", type=cases, default="targets,data,untuned", metavar="A,B",
        help="cases or groups (default: %(default)s)")
    add("--systems", type=_names(SYSTEMS), default=",".join(SYSTEMS), metavar="A,B",
        help="default: %(default)s")
    add("--rounds", type=_positive, metavar="N",
        help="runs of each case (default: 1 of writes, 3 of reads)")
    add("--seconds", type=_positive, metavar="N",
        help="of each run (default: 45 for writes, 3 for reads)")
    add("--keys", type=_positive, metavar="N", help="load at most this many, for a trial")
    add("--rate", type=_positive, metavar="N",
        help=f"for set-p99 (default: {PACE} times Valkey's figure for set)")
    add("--results", type=Path, default=WORK / "results.jsonl", metavar="FILE",
        help="where figures accumulate (default: build/bench/results.jsonl)")
    add("--merge", type=Path, nargs="+", default=[], metavar="FILE",
        help="more results for the table; the latest run of a case on a system wins")
    add("--publish", action="store_true",
        help="rewrite the tables and the chart of docs/performance.md")
    add("--no-run", action="store_true", help="only show or publish earlier results")
    add("--list", action="store_true", help="only list the chosen cases")
    add("--data-dir", type=Path, default=WORK, metavar="DIR",
        help="on the disk to measure (default: build/bench)")
    add("--port", type=int, default=25000, metavar="N",
        help="the first of 1000 on loopback (default: %(default)s)")
    # fmt: on
    options = parser.parse_args()
    if not 1024 <= options.port <= 64535:
        parser.error("--port must be from 1024 to 64535")
    return options


def _list(plan: Plan) -> None:
    estimates = plan.estimates()
    for case, (running, around) in estimates.items():
        times = f"{running:4.0f} s + {around:3.0f} s"
        against = f" (against {case.baseline})" if case.baseline else ""
        print(f"{case.name:16} {case.group:8} {times}  {case.title}{against}")
    minutes = sum(map(sum, estimates.values())) / 60
    print(f"About {minutes:.1f} minutes on two cores: runs + starts, loads and checks.")


def _measure(plan: Plan, options: argparse.Namespace) -> bool:
    if not list(plan.runs()):
        raise BenchError("none of these cases runs on any of these systems")
    # Servers are stopped on the way out, however we are asked to leave.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    options.data_dir.mkdir(parents=True, exist_ok=True)
    options.results.parent.mkdir(parents=True, exist_ok=True)
    options.results.touch()
    results.read(options.results)  # Refuses to append to some other file.
    with tempfile.TemporaryDirectory(dir=options.data_dir.resolve()) as directory:
        return Session(plan, Path(directory), options.port, options.results).run()


def main() -> int:
    options = _parse_options()
    chosen = [case for case in CASES if {case.name, case.group} & set(options.cases)]
    plan = Plan(
        chosen,
        options.systems,
        options.rounds,
        options.seconds,
        options.keys,
        options.rate,
    )
    if options.list:
        _list(plan)
        return 0

    earlier = [figure for path in options.merge for figure in results.read(path)]
    all_count = options.no_run or _measure(plan, options)
    latest = results.read(options.results) if options.results.exists() else []
    if not (merged := results.merge(earlier + latest)):
        raise BenchError(f"there are no figures in {options.results}")

    names = {name for case in chosen for name in (case.name, case.baseline)}
    if shown := {key: series for key, series in merged.items() if key[0] in names}:
        print(f"\n{report.markdown(shown)}")
    if options.publish:
        report.rewrite(
            PAGE,
            f"![The targets, as bars](performance.svg)\n\n{report.markdown(merged)}",
        )
        PAGE.with_suffix(".svg").write_text(chart.svg(report.rows(merged, "targets")))
    return 0 if all_count else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
