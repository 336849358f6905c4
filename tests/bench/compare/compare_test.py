"""What decides whether a figure is published, and what is said about it."""

import csv
import socket
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from . import bulk, chart, report, resp, results
from .cases import CASES, HASH_FIELDS, MIB, Method, Setup, key_name
from .drivers import outcome_of
from .machine import BenchError, require_free, seconds_to_first_line, seconds_to_run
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


def plan_of(*names, keys=None):
    cases = [case for case in CASES if {case.name, case.group} & set(names)]
    return Plan(cases, ["gyre"], rounds=None, seconds=None, keys=keys, rate=None)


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

    def test_a_case_is_held_against_its_baseline(self):
        for ours, cells in (
            (15_000, "| 0.50x `set` | ≥ 0.5x `set`: met |"),
            (12_000, "| 0.40x `set` | ≥ 0.5x `set`: **missed** |"),
        ):
            self.assertIn(cells, table(gyre(case="hset", value=ours), gyre()))

    def test_a_baseline_must_count_and_have_the_same_work(self):
        for change in ({"flaw": "noise"}, {"seconds": 5}, {"keys": 9}, {"case": "get"}):
            self.assertIn(
                "`set`: not compared", table(gyre(case="hset"), gyre(**change))
            )

    def test_an_import_is_held_against_a_baseline_of_full_length(self):
        for seconds, verdict in ((45, "met"), (5, "not compared")):
            baseline = gyre(case="set-pipelined", seconds=seconds)
            text = table(gyre(case="import", seconds=0), baseline)
            self.assertIn(f"≥ 0.8x `set-pipelined`: {verdict}", text)

    def test_scans_and_watches_have_targets_of_their_own(self):
        for figure, verdict in (
            (gyre(case="export", seconds=0, value=499_000), "≥ 500k/s: **missed**"),
            (gyre(case="watch", seconds=5, value=4), "≤ 5 ms: met"),
            (gyre(case="first-page", value=9), "≤ 50 ms: too small a run"),
        ):
            self.assertIn(verdict, table(figure))

    def test_every_baseline_measures_the_same_thing_on_the_same_data(self):
        cases = {case.name: case for case in CASES}
        for case in (case for case in CASES if case.baseline):
            base = cases[case.baseline]
            self.assertEqual((case.setup, case.metric), (base.setup, base.metric))
            if case.timed:
                loads = ((c.method, c.clients, c.pipeline) for c in (case, base))
                self.assertEqual(*loads)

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

    def test_an_input_has_a_new_value_for_every_key_in_scattered_order(self):
        bulk.write_input(self.path, Method.IMPORT, Setup(keys=10_050))
        rows = list(csv.DictReader(self.path.read_text().splitlines()))
        keys = [row["key"].encode() for row in rows]
        self.assertEqual(sorted(keys), [key_name(n) for n in range(10_050)])
        self.assertNotEqual(sorted(keys), keys)
        self.assertEqual({len(row["value"]) for row in rows}, {100})
        self.assertEqual(len({row["value"] for row in rows}), len(rows))

    def test_a_command_that_fails_is_not_timed(self):
        with self.assertRaisesRegex(BenchError, "false exited with 1"):
            seconds_to_run("false", reads=bulk.NO_INPUT, writes=self.path)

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

    def test_what_leaves_deadlines_or_hashes_comes_last_on_its_cluster(self):
        for keys in (None, 1000):  # So few keys put more cases on one cluster.
            plan = plan_of("targets", "data", "untuned", keys=keys)
            shared = plan.setup_of(plan.cases[0])
            names = [c.name for c, _ in plan.runs() if plan.setup_of(c) == shared]
            self.assertEqual(names[-3:], ["watch", "set-ttl", "hset"])
            self.assertLess(names.index("scan"), names.index("incr"))

    def test_a_load_is_estimated_once_for_the_cases_that_share_it(self):
        export, scan, first_page = (
            plan_of("export", "scan", "first-page").estimates().values()
        )
        self.assertEqual(scan, (export[0], 0))
        self.assertGreater(first_page[1], 5 * export[1])
        self.assertGreater(min(export), 0)

    def test_a_value_is_spread_over_the_fields_of_a_hash(self):
        value = b"0011223344556677%%%b"
        fields = [
            word
            for n, name in enumerate(HASH_FIELDS)
            for word in (name.encode(), value[2 * n : 2 * n + 2])
        ]
        self.assertEqual(
            resp.hsets([(b"h", value)]), [resp.encode(b"HSET", b"h", *fields)]
        )

    def test_scans_and_watches_give_the_latency_that_their_titles_name(self):
        def latency(ms):
            return {"count": 9, "p50_ms": ms, "p99_ms": ms + 1, "max_ms": ms + 2}

        scan, watch = plan_of("sdk-first-page", "watch").cases
        pages = {"keys": 100, "first_page": latency(20)}
        self.assertEqual(outcome_of(scan, pages).value, 20)
        self.assertRaises(BenchError, outcome_of, scan, {**pages, "keys": 0})
        delays = {"from_start": latency(6), "from_acknowledgement": latency(1)}
        self.assertEqual(outcome_of(watch, delays).value, 2)

    def test_a_command_is_ended_at_its_first_line_and_must_print_one(self):
        self.assertGreater(seconds_to_first_line("yes"), 0)
        self.assertRaises(BenchError, seconds_to_first_line, "true")

    def test_a_port_in_use_is_refused(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            self.assertRaises(BenchError, require_free, server.getsockname()[1])
