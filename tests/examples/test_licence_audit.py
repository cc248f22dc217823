import re
import sys
from importlib import metadata

import pexpect
import pytest

from agentic import HumanInterventionPortal
from tests.support import python_path
from tests.test_install import PROJECT, link_with_dependencies


@pytest.fixture
def audit(user):
    """The command, where only our dependencies are installed: the test tools take long to read."""
    (site := user.folder / "site").mkdir()
    link_with_dependencies(PROJECT["dependencies"], site, set())
    user.env["PYTHONPATH"] = python_path(site, user.examples.parent)
    return sys.executable, "-S", user.examples / "licence_audit.py"


def install(user, name, version, licence):
    info = user.folder / f"site/{name}.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\nLicense: {licence}\n")
    (info / "LICENSE").write_text(f"The terms of {name}.")
    (info / "RECORD").write_text(f"{info.name}/LICENSE,,\n")


def notices(user):
    return (user.folder / "build/THIRD_PARTY_NOTICES.txt").read_text(encoding="utf-8")


def statuses(user):
    return dict(re.findall(r"^={78}\n(\S+) .*\n.*\nStatus: (.*)", notices(user), re.MULTILINE))


def portal(user):
    return HumanInterventionPortal(user.folder / ".agentic/agentic.db")


def test_without_a_terminal_it_ends_with_a_summary_and_commands_that_work(user):
    (user.folder / "examples").symlink_to(user.examples)
    first = user.python("examples/licence_audit.py", "--fresh")
    assert re.search(r"ok +blinker", first.stdout)
    assert set(statuses(user)) == {found.name for found in metadata.distributions()}
    assert "Permission is hereby granted" in notices(user)
    # It is a dependency, so the smallest environment has a question too.
    assert statuses(user)["typing_extensions"] == "UNDECIDED"
    undecided = list(statuses(user).values()).count("UNDECIDED")
    summary = first.stdout[first.stdout.index("Audited") :]
    assert f" {undecided} waiting for a person" in summary
    assert len(summary.splitlines()) <= 16 and str(user.folder) not in summary
    inbox, answer, resume = user.commands_in(first)
    assert user.commands_in(user.paste(resume)) == [inbox, answer, resume]

    assert "May we ship typing_extensions" in user.paste(inbox).stdout
    user.paste(answer)
    for request in portal(user).pending():
        portal(user).answer(request.id, "deny", by="legal", note="not yet")
    [show] = user.commands_in(user.paste(resume))
    assert "completed" in user.paste(show).stdout.splitlines()[0]
    words = [status.split()[0] for status in statuses(user).values()]
    assert (words.count("UNDECIDED"), words.count("DENIED")) == (0, undecided - 1)
    assert "DENIED by legal (not yet)" in statuses(user).values()


def test_decisions_outlive_a_change_to_other_packages(user, audit):
    for name in ("kept", "refused", "upgraded", "open"):
        install(user, name, "1", "BSD")
    user.run(*audit)
    ids = {request.task_id: request.id for request in portal(user).pending()}
    for name in ("kept", "upgraded"):
        portal(user).answer(ids[f"review[{name}]/decide"], "allow", by="legal")
    portal(user).reject(ids["review[refused]/decide"], by="legal")
    install(user, "upgraded", "2", "BSD")
    install(user, "added", "1", "MIT")
    user.run(*audit)
    now = statuses(user)
    assert (now["kept"], now["refused"]) == ("allowed by legal", "DENIED by legal")
    assert (now["upgraded"], now["open"]) == ("UNDECIDED", "UNDECIDED")
    assert now["added"] == "allowed by policy"
    assert len(portal(user).pending()) == list(now.values()).count("UNDECIDED")
    user.run(*audit, "--fresh")
    assert statuses(user)["kept"] == "UNDECIDED"


def test_on_a_terminal_it_asks(user, audit):
    terminal = user.on_terminal(*audit)
    asked = 0
    while terminal.expect([pexpect.EOF, r"(?s)May we ship.*?\[a\]nswer.*?: "]):
        terminal.sendline("a")
        terminal.expect("Answer .*: ")
        terminal.sendline("allow")
        asked += 1
    assert terminal.wait() == 0
    by_people = [status for status in statuses(user).values() if status != "allowed by policy"]
    assert len(by_people) == asked > 0
    assert all(status.startswith("allowed by") for status in by_people)


def test_a_question_left_for_later_has_one_resume_command(user, audit):
    terminal = user.on_terminal(*audit)
    terminal.expect_exact("[q]uit")
    terminal.sendline("q")
    printed = terminal.read()
    assert terminal.wait() == 0
    assert printed.count("resume") == 1
    assert printed.rstrip().endswith("licence_audit.py")
