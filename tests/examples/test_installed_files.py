import pandas as pd

from agentic import HumanInterventionPortal, Runs


def test_it_stops_at_the_gate_writes_a_report_and_then_uses_the_cache(user):
    example = (user.examples / "installed_files.py", "blinker", "click")
    first, store = user.python(*example), user.folder / ".agentic/agentic.db"
    report, runs = user.folder / "installed-files.html", Runs(store)
    assert "read the files" in first.stdout and not report.exists()
    [run] = runs.list()
    table = pd.read_parquet(runs.file(run.outputs["load"]).open()).set_index("path")
    assert table.loc["blinker/base.py", "state"] == "ok"

    for command in user.commands_in(first):
        user.paste(command)
    assert f"<td>{table[table['package'] == 'click']['bytes'].sum()}</td>" in report.read_text()

    assert f"took its table from {run.run_id}" in user.python(*example).stdout
    [request] = HumanInterventionPortal(store).pending()
    assert (request.task_id, runs.get(request.run_id).tasks["load"].cached) == (
        "quality_gate",
        run.run_id,
    )
