"""Mutations that take a check away.

mutmut's own mostly turn a condition round, which any test of the usual case notices. A check that is missing shows only
in the rare case that it is there for.
"""

import libcst as cst

# The arguments by which a change is refused, or made to wait.
_RESTRAINTS = ("fault", "follows", "waits_for")


def _fix_branch(branch):
    for value in ("True", "False"):
        test = cst.BooleanOperation(
            left=branch.test.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()]),
            operator=cst.Or() if value == "True" else cst.And(),
            right=cst.Name(value),
        )
        yield branch.with_changes(test=test)  # the test is still evaluated, since it may assign with :=


def _drop_filter(clause):
    if clause.ifs:
        yield clause.with_changes(ifs=[])


def _drop_operand(operation):
    for operand in (operation.left, operation.right):
        yield operand.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def _fix_verdict(statement):
    if isinstance(statement.value, cst.Comparison | cst.BooleanOperation):
        for value in ("True", "False"):
            yield statement.with_changes(value=cst.Name(value))


def _drop_call(statement):
    if isinstance(statement.value, cst.Call):
        yield cst.Pass()


def _drop_restraint(call):
    for argument in call.args:
        if argument.keyword and argument.keyword.value in _RESTRAINTS:
            yield call.with_changes(args=[other for other in call.args if other is not argument])


# As mutmut lists its own: the type of node, a name, and a function that yields the node's mutants.
OPERATORS = [
    (cst.If, "branch", _fix_branch),
    (cst.IfExp, "branch", _fix_branch),
    (cst.CompFor, "filter", _drop_filter),
    (cst.BooleanOperation, "operand", _drop_operand),
    (cst.Return, "verdict", _fix_verdict),
    (cst.Expr, "call", _drop_call),
    (cst.Call, "restraint", _drop_restraint),
]
