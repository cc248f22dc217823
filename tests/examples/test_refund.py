import sysconfig
from pathlib import Path

import pexpect

AGENTIC = Path(sysconfig.get_path("scripts"), "agentic")


def payments(ledger):
    return [line.split()[:2] for line in ledger.read_text().splitlines()] if ledger.exists() else []


def test_the_script_waits_and_then_pays_once(user):
    ledger = user.folder / ".agentic/ledger.txt"
    first = user.python(user.examples / "refund.py")
    assert "Run refund-A-17 is waiting" in first.stdout
    assert payments(ledger) == []
    approve, _, resume = user.commands_in(first)
    user.paste(approve)
    for again in (user.paste(resume), user.python(user.examples / "refund.py")):
        assert "refunded 249.90 for order A-17" in again.stdout
    assert payments(ledger) == [["A-17", "249.90"]]


def test_a_small_refund_needs_no_one(user):
    user.env["REFUND_LEDGER"] = "paid.txt"
    user.run(AGENTIC, "run", user.examples / "refund.py", "--input", "order_id=B-02")
    assert payments(user.folder / "paid.txt") == [["B-02", "18.50"]]


def test_the_command_asks_on_a_terminal_and_waits_elsewhere(user):
    ledger = user.folder / ".agentic/ledger.txt"
    command = (AGENTIC, "run", user.examples / "refund.py", "--run-id", "r")
    user.run(*command, "--input", "order_id=A-17", code=3)
    assert payments(ledger) == []
    terminal = user.on_terminal(*command)
    terminal.expect(r"\[a\]pprove.*: ")
    terminal.sendline("approve")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0
    assert payments(ledger) == [["A-17", "249.90"]]
