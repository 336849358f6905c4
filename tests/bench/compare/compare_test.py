"""What decides whether a figure is published, and what is said about it."""

import socket
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from . import chart, report, results
from .cases import CASES, MIB
from .machine import BenchError, require_free
from .session import Plan

FIGURE = results.Figure(
    case="set",
    system="gyre",
    run="2027-01-02T10:00",
    hardware="a small machine",
    version="Gyre 0.1.0",
    keys=1_000_000,
    seconds=45,
    offered_rate=0,
    value=30_000,
    peak_memory=512 * MIB,
    flaw="",
)


def gyre(**fields):
    return replace(FIGURE, **fields)


def valkey(**fields):
    return gyre(**{"system": "valkey", "value": 10_000, **fields})


def table(*figures):
    return report.markdown(results.merge(figures))


class Table(unittest.TestCase):
    def test_gives_the_median_its_spread_and_the_ratio(self):
        text = table(gyre(value=27_000), gyre(), gyre(value=39_000), valkey())
        self.assertIn("| 30k/s ±20% | 10k/s | 3.00x Valkey | ≥ 2x Valkey: met |", text)

    def test_a_later_run_replaces_a_better_one(self):
        text = table(gyre(run="2027-01-02T11:00", value=15_000), gyre(), valkey())
        self.assertIn("| 1.50x Valkey | ≥ 2x Valkey: **missed** |", text)

    def test_a_latency_must_be_lower(self):
        for ours, verdict in ((4, "met"), (6, "**missed**")):
            text = table(
                gyre(case="set-p99", value=ours), valkey(case="set-p99", value=5)
            )
            self.assertIn(f"≤ 1x Valkey: {verdict}", text)

    def test_a_flawed_figure_gives_way_to_its_flaw(self):
        text = table(gyre(flaw="a replica fell behind"), valkey())
        self.assertIn("not counted: a replica fell behind", text)
        self.assertNotIn("30k", text)
        self.assertIn("not compared", text)

    def test_unequal_work_is_not_compared(self):
        for change in (
            {"seconds": 5},
            {"keys": 9},
            {"offered_rate": 9},
            {"hardware": "big"},
        ):
            self.assertIn("not compared", table(gyre(), valkey(**change)))

    def test_a_small_run_meets_no_target(self):
        for change in ({"seconds": 5}, {"keys": 9}):
            self.assertIn("too small a run", table(gyre(**change), valkey(**change)))

    def test_memory_past_the_allowance_stands_out(self):
        self.assertIn("| 1280 MiB, 125% |", table(gyre(peak_memory=1280 * MIB)))
        self.assertIn("127%: over", table(gyre(peak_memory=1300 * MIB)))

    def test_bars_are_in_proportion(self):
        rows = report.rows(results.merge([gyre(), valkey()]), "targets")
        bars = ElementTree.fromstring(chart.svg(rows)).findall("{*}rect[@x]")
        self.assertEqual([bar.get("width") for bar in bars], ["270", "90"])


class Files(unittest.TestCase):
    def setUp(self):
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "file"

    def test_a_file_merged_with_itself_has_no_more_rounds(self):
        results.append(self.path, FIGURE)
        merged = results.merge(results.read(self.path) * 2)
        self.assertEqual(merged["set", "gyre"].figures, [FIGURE])

    def test_another_kind_of_file_is_refused(self):
        for text in ("words", "[1]", '{"case": "set"}'):
            self.path.write_text(text)
            self.assertRaises(BenchError, results.read, self.path)

    def test_only_the_marked_part_of_a_page_is_rewritten(self):
        self.path.write_text(f"a\n{report.BEGIN}\nold\n{report.END}\nb\n")
        report.rewrite(self.path, "new")
        expected = f"a\n{report.BEGIN}\n\nnew\n\n{report.END}\nb\n"
        self.assertEqual(self.path.read_text(), expected)

    def test_a_page_without_marks_is_left_alone(self):
        self.path.write_text(f"a\n{report.BEGIN}\nb\n")
        self.assertRaises(BenchError, report.rewrite, self.path, "new")
        self.assertEqual(self.path.read_text(), f"a\n{report.BEGIN}\nb\n")


class Running(unittest.TestCase):
    def test_reads_come_first_and_systems_take_turns(self):
        cases = [case for case in CASES if case.name in ("set", "get")]
        plan = Plan(
            cases, ["gyre", "valkey"], rounds=2, seconds=None, keys=None, rate=None
        )
        turns = ["gyre", "valkey", "valkey", "gyre"]
        expected = [(case, system) for case in ("get", "set") for system in turns]
        self.assertEqual([(case.name, name) for case, name in plan.runs()], expected)

    def test_a_port_in_use_is_refused(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            self.assertRaises(BenchError, require_free, server.getsockname()[1])
