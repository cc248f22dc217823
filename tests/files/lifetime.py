"""How long files last, on any store. A subclass gives `store`, `other` and `tamper`."""

import pytest

from agentic import File, InputError, NotFound, Plan, Runs, StoreError, ask, task
from agentic.operations.copying import copy_runs
from agentic.stores import open_store
from tests.files.work import DATA, SHA, digest, make
from tests.support import single


def chunks_in(store):
    return store._rows("SELECT count(*) FROM file_chunks")[0][0]


def waiting_plan():
    plan = Plan("waits")
    made = plan.add("make", make)
    plan.add("t", digest, file=made.output).after(plan.add("ask", ask("Go?")).after(made))
    return plan


class FileLifetime:
    def test_a_file_is_stored_once_and_goes_with_the_last_run_to_name_it(self, store):
        plan, runs = single(task(make, cache=60)), Runs(store)
        reference = plan.run(run_id="first", store=store).outputs["t"]
        assert plan.run(run_id="hit", store=store).tasks["t"].cached == "first"
        plan.fork("hit", run_id="fork", store=store)
        single(digest, file=make()).run(run_id="literal", store=store)
        for run_id in ("first", "hit", "literal", "fork"):
            assert (chunks_in(store), runs.file(reference).read()) == (3, DATA)
            runs.delete(run_id)
        assert (chunks_in(store), runs.list()) == (0, [])
        with pytest.raises(NotFound, match="no file"):
            runs.file(reference)
        assert plan.run(store=store).tasks["t"].cached is None
        assert (runs.prune(0), chunks_in(store)) == (1, 0)

    def test_only_an_ended_run_is_deleted_and_its_once_starts_stay_known(self, store):
        waiting_plan().run(run_id="waits", store=store)
        with pytest.raises(InputError, match="is waiting"):
            Runs(store).delete("waits")
        plan = single(task(make, once=True))
        plan.run(run_id="r", store=store)
        Runs(store).delete("r")
        with pytest.raises(NotFound):
            Runs(store).delete("r")
        assert plan.run(run_id="r", store=store).status == "waiting"

    def test_a_copy_and_a_backup_have_the_files(self, store, other, tmp_path):
        reference = waiting_plan().run(run_id="r", store=store).outputs["make"]
        Runs(store).backup(tmp_path / "backup.db")
        assert copy_runs(store, other).moved == ["r"]
        with open_store(tmp_path / "backup.db") as backup:
            for runs in (Runs(other), Runs(backup)):
                assert (runs.verify("r").ok, runs.file(reference).read()) == (True, DATA)

    @pytest.mark.parametrize(
        "damage",
        [
            "UPDATE file_chunks SET data = (SELECT data FROM file_chunks WHERE n = 0) WHERE n = 1",
            "DELETE FROM file_chunks WHERE n = 2",
        ],
    )
    def test_damage_is_found_and_not_copied(self, store, other, tamper, damage):
        file = Runs(store).file(single(make).run(run_id="r", store=store).outputs["t"])
        tamper(damage)
        verdict = Runs(store).verify("r")
        assert (verdict.code, SHA in verdict.detail) == ("FILE_BROKEN", True)
        with pytest.raises((StoreError, NotFound), match=SHA):
            file.read()
        assert (list(copy_runs(store, other).refused), chunks_in(other)) == (["r"], 0)

    def test_a_file_of_another_store_is_copied_in(self, store, other):
        file = Runs(other).file(single(make).run(store=other).outputs["t"])
        plan = Plan("takes")
        plan.add("t", digest, file=plan.input["file"])
        assert plan.run({"file": file}, run_id="r", store=store).outputs["t"] == SHA
        assert store.files_of("r") == [SHA]

    def test_prune_drops_the_files_of_a_run_that_never_began(self, store, monkeypatch):
        store.keep_file("killed", SHA)
        store.put_chunk(SHA, 0, File.of(b"part").read())
        assert (Runs(store).prune(0), chunks_in(store)) == (0, 1)
        later = store.clock.now_ms() + 25 * 3600 * 1000
        monkeypatch.setattr(store.clock, "now_ms", lambda: later)
        assert (Runs(store).prune(0), chunks_in(store)) == (0, 0)
