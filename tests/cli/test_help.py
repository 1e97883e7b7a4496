"""Every command can print its help, which some pairs of typer and click could not."""

import pytest
import typer

from sim.cli.main import app
from tests.cli.test_commands import schedsim  # noqa: F401


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_a_command_prints_its_help(name, request):
    status, out, _ = request.getfixturevalue("schedsim")(name, "--help")
    assert status == 0 and "Usage:" in out and name in out
