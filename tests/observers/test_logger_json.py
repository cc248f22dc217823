import io
import json

import pytest

from agentic import PlanError, TaskLogger
from tests.support import single


def test_each_line_is_one_object_whatever_a_message_holds():
    def fail(value):
        raise ValueError('two\nlines, "%s" \x1b[2J \u2028')

    stream = io.StringIO()
    single(fail, value="private").run(
        observers=[TaskLogger(stream=stream, format="json")], check=False
    )
    lines = [json.loads(line) for line in stream.getvalue().splitlines()]
    assert [line.get("new") for line in lines] == [
        "running",
        "in_progress",
        None,
        "failed",
        "failed",
    ]
    assert (lines[2]["level"], lines[2]["failure_type"]) == ("WARNING", "ValueError")
    assert 'two\nlines, "%s"' in lines[2]["message"]
    assert "private" not in stream.getvalue()
    assert "\x1b" not in stream.getvalue()


def test_an_unknown_format_is_refused():
    with pytest.raises(PlanError, match='"text" or "json"'):
        TaskLogger(format="%(message)s")
