from itertools import combinations, pairwise

from hypothesis import given
from hypothesis import strategies as st

from agentic.plans.layout import layout

SIZES = st.lists(st.tuples(st.integers(1, 200), st.integers(1, 80)), max_size=12)
PAIRS = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), max_size=30)


@given(SIZES, PAIRS)
def test_nodes_stay_apart_and_in_bounds_and_edges_point_down(sizes, pairs):
    edges = {(str(a), str(b)) for a, b in pairs if a > b}
    placed = layout({str(n): size for n, size in enumerate(sizes)}, sorted(edges))
    for a, b in combinations(placed.nodes.values(), 2):
        apart = a.x + a.width <= b.x or b.x + b.width <= a.x
        assert apart or a.y + a.height <= b.y or b.y + b.height <= a.y
    for node in placed.nodes.values():
        assert -1e-6 <= node.x <= placed.width - node.width + 1e-6
        assert 0 <= node.y <= placed.height - node.height
    assert set(placed.edges) == {edge for edge in edges if set(edge) <= set(placed.nodes)}
    for (source, target), points in placed.edges.items():
        heights = [y for _, y in points]
        assert heights == sorted(heights)
        assert heights[0] == placed.nodes[source].y + placed.nodes[source].height
        assert heights[-1] == placed.nodes[target].y


def test_crossed_edges_are_undone():
    nodes = layout(dict.fromkeys("abcd", (50, 20)), ["ad", "bc"]).nodes
    assert (nodes["a"].x, nodes["b"].x) == (nodes["d"].x, nodes["c"].x)


def test_long_edges_cost_no_more_than_the_graph():
    ids = [str(n) for n in range(300)]
    edges = [*pairwise(ids), *(("0", id) for id in ids[1:])]
    placed = layout(dict.fromkeys(ids, (50, 20)), edges)
    assert sum(map(len, placed.edges.values())) < 25 * len(ids)
