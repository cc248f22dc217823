import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from agentic import Plan, each, sleep, task
from agentic.cli import chart
from agentic.cli.output import table
from agentic.reading.overview import overview
from agentic.stores import MemoryStore
from agentic.testing import VirtualClock
from tests.support import echo, inc


def nested():
    inner = Plan("inner")
    inner.add("two", inc, n=inner.add("one", inc, n=1).output)
    plan = Plan("nested")
    plan.add("sub", inner)
    plan.add("items", task(on_failure="continue")(lambda n: 1 / n), n=each(range(300)))
    return plan


def test_piped_it_is_a_plain_tree_with_fan_outs_folded(cli):
    nested().run(run_id="r")
    printed = cli("show", "r").stdout
    assert printed.isascii()
    for expected in ("\n|- one ", "\n`- two ", "1 failed, 299 completed", "items[0]: ZeroDivision"):
        assert expected in printed
    assert printed.count("\n") < 20


def test_a_long_run_comes_in_pages(cli):
    plan = Plan("long")
    for n in range(101):
        plan.add(f"s{n}", inc, n=n)
    plan.run(run_id="r")
    assert "agentic show r --page 2" in cli("show", "r").stdout
    assert "\ns100 " in cli("show", "r", "--page", "2").stdout
    assert "has 2 pages" in cli("show", "r", "--page", "3", code=2).stderr


def test_the_timeline_is_to_scale_and_marks_the_critical_path():
    plan, store = Plan("p"), MemoryStore(clock=VirtualClock())
    plan.add("c", sleep(20)).after(plan.add("a", sleep(10)), plan.add("b", sleep(20)))
    plan.run(run_id="r", store=store, wait=True)
    assert chart.timeline_lines(overview(store, "r"), 0, chart.Canvas(chart._PLAIN, 45, True)) == [
        "Timeline of 40 s; # is the critical path",
        "a  |==========                              |",
        "b  |####################                    |",
        "c  |                    ####################|",
        "Critical path: b > c",
    ]


@given(st.integers(1, 150), st.text("a界", min_size=1, max_size=90), st.text(max_size=200))
def test_no_line_is_wider_than_the_terminal(width, name, result):
    plan, store = Plan("p"), MemoryStore()
    plan.add(name, echo, value=1)
    plan.run(run_id="r", store=store)
    run, canvas = overview(store, "r"), chart.Canvas(chart._DRAWN, width, True)
    lines = chart.tree_lines(run["steps"], lambda _: [result], canvas)
    assert max(map(cell_len, lines + chart.timeline_lines(run, 0, canvas))) <= width


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pty")
@pytest.mark.parametrize(("locale", "is_plain"), [("C.UTF-8", False), ("C", True)])
def test_a_terminal_gets_what_its_locale_can_show(locale, is_plain):
    import pexpect

    nested().run(run_id="r")
    env = {**os.environ, "LC_ALL": locale, "COLUMNS": ""}
    command = ["-m", "agentic", "show", "r"]
    with pexpect.spawn(sys.executable, command, env=env, dimensions=(24, 60)) as terminal:
        printed = terminal.read().decode()
    assert printed.isascii() == is_plain
    assert max(map(len, printed.splitlines())) == 60


def test_columns_line_up_beside_wide_characters():
    assert table([("注文", "a"), ("order", "b")]) == ["注文   a", "order  b"]
