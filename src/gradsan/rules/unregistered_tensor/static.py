"""A module keeps a tensor as a plain attribute, which `.to()` and `state_dict()` skip."""

import ast

from gradsan.findings.model import Fix, Severity
from gradsan.semantics import operations as ops
from gradsan.static.flow import modules
from gradsan.static.flow.facts import Attribute, Facts
from gradsan.static.flow.values import Moment, Node, Tensor, ancestry
from gradsan.static.reporter import Reporter


def check(facts: Facts, report: Reporter) -> None:
    for attribute in facts.attributes:
        value, node, module = attribute.value, attribute.node, attribute.module
        plain = isinstance(value, Tensor) and value.kind == "tensor" and not value.parameter
        if not plain or node is None or node.grad is not False or node.cut:
            continue
        in_init = attribute.when.context.function == "__init__"
        if (
            not in_init
            or f"#buffer {attribute.name}" in module.slots
            or module.slots.get(attribute.name) is not value
        ):
            continue
        origins = [
            n for n in ancestry([node], lambda n: n.inputs) if n.op in (*ops.FACTORIES, "tensor")
        ]
        name = f"self.{attribute.name}"
        if clash := _clash(facts, attribute, node):
            message = f"`{name}` is not converted with its module, as it is no buffer"
            _report(
                report, "error", attribute, message, (clash.when, "so the operands differ here")
            )
        elif load := _reload(facts, attribute, origins):
            message = f"`{name}` is random and not in `state_dict()`, so loading loses it"
            _report(report, "warning", attribute, message, (load, "does not restore it"))
        elif origins and not facts.whole and node.device == "cpu":
            message = f"`{name}` is no buffer, so `.to()` and `state_dict()` skip it"
            _report(report, "note", attribute, message, None)


def _clash(facts: Facts, attribute: Attribute, node: Node) -> Node | None:
    """A use that raises: a product of matrices of two dtypes, or anything on two devices."""
    moves = facts.module_events("moved")
    if not any(attribute.module in modules.descendants(move.module) for move in moves):
        return None
    users = facts.users.get(node, [])
    users = users + [
        u for view in users if len(view.inputs) == 1 for u in facts.users.get(view, ())
    ]
    for user in users:
        dtypes, devices = (
            {getattr(n, key) for n in user.inputs} - {None} for key in ("dtype", "device")
        )
        product = user.op in ops.PRODUCTS and user.op not in ("mul", "outer")
        if product and not user.when.context.indirect and len(dtypes) > 1:
            return user
        if len(devices) > 1 and (
            product or (node.wide and user.op in ("add", "sub", "mul", "div"))
        ):
            return user
    return None


def _reload(facts: Facts, attribute: Attribute, origins: list[Node]) -> Moment | None:
    """Where a second object of this class loads what the first one saved."""
    if not any(n.op in ops.RANDOM and "generator" not in n.constants for n in origins):
        return None
    if facts.seeds > 1 or attribute.node not in facts.users:
        return None
    saves = facts.module_events("saved")
    for load in facts.module_events("loaded"):
        others = [s for s in saves if s.module is not load.module and s.when.time < load.when.time]
        same = any(s.module.cls is load.module.cls for s in others)
        if same and attribute.module in modules.descendants(load.module):
            return load.when
    return None


def _report(
    report: Reporter,
    severity: Severity,
    attribute: Attribute,
    message: str,
    effect: tuple[Moment, str] | None,
) -> None:
    report.add(
        severity,
        message,
        (attribute.when.statement, "a plain attribute"),
        effect,
        help=f'use `self.register_buffer("{attribute.name}", ...)`',
        seen=effect[0] if effect else attribute.when,
        fix=_register(report, attribute),
    )


def _register(report: Reporter, attribute: Attribute) -> Fix | None:
    statement, target = attribute.when.statement, attribute.when.at
    simple = isinstance(target, ast.Attribute) and statement.lineno == statement.end_lineno
    if not (simple and isinstance(statement, ast.Assign) and statement.targets == [target]):
        return None
    owner = report.segment(target).rpartition(".")[0]
    text = f'{owner}.register_buffer("{attribute.name}", {report.segment(statement.value)})'
    return report.replace("register it as a buffer", statement, text)
