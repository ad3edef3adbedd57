"""What `hcc --help` shows."""

import pytest

from hcc_datasets import cli

COMMAND_NAMES = [name for commands in cli.COMMANDS.values() for name in commands]


def test_commands_are_listed_under_their_groups(hcc):
    said = hcc("--help")
    order = ["Clean a corpus", " audit ", " clean ", "Adapt the cutter", " train ", "Teachers", "Experiments", " sft "]
    assert sorted(order, key=said.index) == order


@pytest.mark.parametrize("command", ["", *COMMAND_NAMES])
def test_a_switch_is_not_shown_as_taking_a_value(hcc, command):
    said = hcc(*command.split(), "--help")
    assert "--help" in said
    assert "bool" not in said.lower()
