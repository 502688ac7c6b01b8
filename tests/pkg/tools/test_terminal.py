import click
import pytest

from pkg.tools.terminal import Node, styled


@pytest.mark.parametrize("colour", [None, "red", "green", "yellow", "magenta", "cyan"])
@pytest.mark.parametrize("weight", [{}, {"bold": True}, {"dim": True}])
def test_a_style_is_written_as_click_writes_it_and_so_can_strip_it(colour, weight):
    assert styled("text", colour, **weight) == click.style("text", fg=colour, **weight)


def test_a_users_own_escape_codes_are_shown_and_not_obeyed():
    assert click.unstyle(styled("a\x1b[31m\n", "green")) == r"a\x1b[31m\n"


def test_a_branch_is_drawn_on_only_while_it_has_more_children():
    tree = Node("root", [Node("a", [Node("a1")]), Node("b", [Node("b1")])])
    assert list(tree.lines()) == ["root", "├─ a", "│  └─ a1", "└─ b", "   └─ b1"]
