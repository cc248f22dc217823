import asyncio
import json

import numpy as np
import pandas as pd
import pytest

from agentic import File, HumanInterventionPortal, RunFailed, Runs, flow, task
from tests.files import work
from tests.files.test_lifetime import Counting
from tests.support import echo, single

make, digest, frame, total = map(task, (work.make, work.digest, work.frame, work.total))


@flow
def inner(file: File) -> File:
    return file


def test_a_flow_hands_values_on_without_storing_them_again(monkeypatch):
    @flow
    def outer() -> list[int | str]:
        file, table = inner(make()), frame()
        before = total(table)
        flow.ask("Go on?", show={"table": table})
        table.loc[0, "n"] = 10
        return [digest(task(echo)(file)), before, total(table)]

    store = Counting()
    [request] = outer.run(run_id="r", store=store).requests
    assert store.writes == 3 + 1
    HumanInterventionPortal(store).answer(request.id, True)
    # Each table's bytes name the version that wrote them.
    monkeypatch.setattr(pd, "__version__", "99.0.0")
    assert outer.run(run_id="r", store=store).output == [work.SHA, 6, 15]
    assert store.writes == 3 + 2


def test_a_called_flow_takes_and_gives_the_real_types():
    @flow
    async def later(table: pd.DataFrame) -> tuple[File, pd.DataFrame]:
        return File.of(b"total %d" % await total(table)), table

    assert inner(work.make()).read() == work.DATA
    file, table = asyncio.run(later(work.frame()))
    assert (file.read(), table["n"].tolist()) == (b"total 6", [1, 2, 3])
    assert all(Runs().verify(run.run_id).ok for run in Runs().list())


@pytest.mark.parametrize("use", [digest, echo], ids=["as a parameter", "as its output"])
def test_a_flow_cannot_make_a_reference_of_its_input(use):
    @flow
    def parses(text: str):
        return use(json.loads(text))

    with pytest.raises(RunFailed, match="spells out"):
        parses.run({"text": json.dumps(single(make).run().outputs["t"])})


def test_an_array_of_no_dimensions_stays_an_array():
    @task
    def kind(value: np.ndarray | int) -> str:
        return type(value).__name__

    @flow
    def kinds(one: np.ndarray, many: list[np.ndarray]) -> list[str]:
        return [kind(one), kind(many[0]), kind(np.int64(5)), repr(task(echo)(one.sum()))]

    five, expected = np.array(5), ["ndarray", "ndarray", "int", "5"]
    assert kinds(five, [five]) == expected
    assert kinds.run({"one": five, "many": [five]}).output == expected


def test_references_that_a_flow_hands_on_are_not_looked_up_in_each_call(monkeypatch):
    store, listings = Counting(), []
    monkeypatch.setattr(store, "files_of", lambda *given: listings.append(1) or [])

    @flow
    def passing() -> None:
        for n in range(5):
            task(echo)(task(echo)(File.of(b"%d" % n)))

    assert passing.run(store=store).status == "completed"
    assert not listings
