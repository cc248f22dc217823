import csv
import io
import json

from click.testing import CliRunner

from agentic import Approval, HumanInterventionPortal, ask, task
from agentic.cli import main
from tests.support import single


def agentic(*words, code=0):
    result = CliRunner().invoke(main, words)
    assert result.exit_code == code, result.output
    return result.output


def test_groups_decide_and_the_history_tells_it_all():
    approval = Approval(count=2, to="leads", editable=["amount"], question="Pay the taxi?")
    plan = single(task(lambda amount: amount, approval=approval), amount=80)
    [request] = plan.run().requests
    assert "For: leads" in agentic("inbox", "--by", "ann", "--group", "leads")
    assert agentic("inbox", "--by", "ann") == "No open request matches.\n"
    assert "it is for leads" in agentic("approve", request.id, "--by", "ann", code=2)
    signed = ("--group", "leads", "--json", "--note")
    edited = agentic("approve", request.id, "--set", "amount=70", "--by", "ann", *signed, "no tip")
    agentic("approve", json.loads(edited)["id"], "--by", "bo", *signed, "fine")
    text = agentic("decisions", "--since", "1d")
    for told in ("Pay the taxi?", "approve by ann", "approve by bo", "no tip", "fine", "was 80"):
        assert told in text
    last, first = csv.DictReader(io.StringIO(agentic("decisions", "--csv")))
    assert (last["approvers"], last["notes"]) == ("ann, bo", "ann: no tip\nbo: fine")
    assert (first["action"], first["edits"]) == ("edit", '{"amount": 70}')
    assert len(json.loads(agentic("decisions", "--by", "bo", "--json"))) == 1
    assert "no unit" in agentic("decisions", "--since", "30", code=2)


def test_the_csv_is_safe_in_a_spreadsheet_and_a_terminal():
    [request] = single(ask('=1+1\n"x"\r\x1b[2J;@SUM(1)')).run(run_id="+run").requests
    assert agentic("decisions", "--csv").count("\n") == 1
    HumanInterventionPortal().answer(request.id, "-2+3", by="@ann", note="\t=2")
    [row] = csv.DictReader(io.StringIO(agentic("decisions", "--csv")))
    assert row["question"] == "'=1+1\n\"x\"\\r\\x1b[2J;'@SUM(1)"
    assert (row["run"], row["by"]) == ("'+run", "'@ann")
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in row.values())
