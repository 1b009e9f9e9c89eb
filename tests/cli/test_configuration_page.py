import re
import tomllib
from pathlib import Path

import click
import pytest

from qsp_stream.cli.main import cli
from qsp_stream.cli.options import Setting
from qsp_stream.events.rows import REJECT_REASONS

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "configuration.md").read_text()
ROWS = set(re.findall(r"^\| `--([\w-]+)[^|]*\| *`?([^|`]*?)`? *\|", PAGE, re.MULTILINE))
CONTEXT = click.Context(cli)
SETTINGS = {
    f"{name} --{option.flag}": option
    for name in cli.list_commands(CONTEXT)
    for option in cli.get_command(CONTEXT, name).params
    if isinstance(option, Setting)
}


def shown(default):
    if isinstance(default, bool):
        return "on" if default else "off"
    return str(default) if isinstance(default, str | int | float) else ""


@pytest.mark.parametrize("command", cli.list_commands(CONTEXT))
def test_the_page_has_every_setting_with_its_default(command):
    wanted = {
        (o.flag, shown(o.field.default)) for name, o in SETTINGS.items() if name.startswith(f"{command} ")
    }
    assert wanted - ROWS == set()


def test_the_page_has_no_setting_that_is_gone():
    assert {flag for flag, _ in ROWS} <= {option.flag for option in SETTINGS.values()}


def test_the_example_holds_only_settings():
    example = tomllib.loads(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    assert set(example) <= {option.field.name for option in SETTINGS.values()}


def test_the_inputs_page_has_every_reason_for_a_dead_letter():
    text = (DOCS / "inputs.md").read_text()
    assert [reason for reason in REJECT_REASONS if f"| `{reason}` |" not in text] == []
