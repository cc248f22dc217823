from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st
from IPython.core.formatters import DisplayFormatter

from agentic import Plan, ask, each
from agentic.stores import MemoryStore
from tests.support import echo, inc

TAGS = {"div", "p", "b", "span", "svg", "g", "title", "rect", "text", "path", "table", "tr", "td"}


def shown(thing):
    page = ElementTree.fromstring(DisplayFormatter().format(thing)[0]["text/html"])
    assert {element.tag.split("}")[-1] for element in page.iter()} <= TAGS
    return list(page.itertext())


def test_a_plan_and_its_run_draw_their_steps():
    plan = Plan("p")
    plan.add("go", ask("Go?")).after(plan.add("items", inc, n=each(range(300))))
    assert {"items", "for each n", "ask: Go?"} <= set(shown(plan))
    run = plan.run()
    texts = shown(run)
    assert {"300 completed", f"request {run.requests[0].id}: Go?", "And 281 more tasks."} <= set(
        texts
    )


@given(
    st.lists(
        st.sampled_from(["<script>", "</svg>", "&", '"', "\x1b", "界", "a"]), min_size=1, max_size=8
    )
)
def test_text_stays_text(parts):
    text = "".join(parts)
    plan = Plan("<i>", goal=text)
    plan.add("go", ask(text))
    plan.add("echo", echo, value=text)
    for thing in (plan, plan.run(run_id="<u>", store=MemoryStore())):
        assert text.replace("\x1b", "\\x1b") in "".join(shown(thing))


def test_a_big_plan_is_cut_and_says_so():
    plan, n = Plan("long"), 0
    for number in range(500):
        n = plan.add(f"s{number}", inc, n=n).output
    for thing in (plan, plan.run(store=MemoryStore())):
        assert "Not drawn: 440 more steps." in shown(thing)
        assert len(thing._repr_html_()) < 60_000


def test_an_unfinished_plan_still_shows():
    plan = Plan("p")
    assert "Plan p" in shown(plan)
    plan.add("t", inc)
    assert "Plan p" in shown(plan)
