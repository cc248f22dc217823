import pytest
from click.testing import CliRunner

from agentic.cli import main
from tests.support import inc, single


@pytest.mark.parametrize("command", ["runs", "show", "check", "approve"])
@pytest.mark.parametrize(
    "url", ["postgresql://app:hunter2@db/x", "postgresql://db?password=hunter2"]
)
def test_a_url_in_the_wrong_place_is_not_echoed_with_its_password(command, url):
    single(inc, n=1).run()
    result = CliRunner().invoke(main, [command, url])
    assert (result.exit_code, "hunter2" in result.output) == (2, False)
