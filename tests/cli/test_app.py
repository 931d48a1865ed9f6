import subprocess
import sys
from importlib.metadata import version

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from freshrl.cli.app import app
from freshrl.cli.output import print_table


def test_version():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.output) == (0, f"freshrl {version('freshrl')}\n")


def test_command_names():
    expected = "run label init status list delete move settings evaluate export dataset report study serve teach invite"
    expected_groups = "links labels crowd dead-letters demos"
    names = {name for name, command in get_command(app).commands.items() if not command.hidden}
    assert names == {*expected.split(), *expected_groups.split()}


@pytest.mark.parametrize(
    ("modules", "excluded_packages"),
    [
        ("cli.app", "torch numpy pydantic sqlalchemy structlog"),
        ("cli.output runs.location runs.labels runs.invitations runtime.bootstrap labeling.service", "torch gymnasium"),
    ],
)
def test_modules_do_not_import_slow_packages(modules, excluded_packages):
    imports = ", ".join(f"freshrl.{module}" for module in modules.split())
    output = subprocess.check_output([sys.executable, "-c", f"import sys, {imports}; print(*sys.modules)"], text=True)
    assert not set(output.split()) & set(excluded_packages.split())


def test_table_cells_are_printed_verbatim(capsys):
    name = "[bold]:smile: " + "x" * 300
    print_table(["count", "name"], [[1, name], [123456, "b"]], right_aligned=["count"])
    assert capsys.readouterr().out.splitlines() == [" count  name", f"     1  {name}", "123456  b"]
