"""What the user's source does with a container, going by its name."""

import ast
import sys
from collections.abc import Collection, Iterable, Iterator
from types import ModuleType

from gradsan.runtime.queries.evidence import Evidence
from gradsan.semantics import operations
from gradsan.source import syntax
from gradsan.source.sites import Place
from gradsan.source.texts import Owner, Text

_UNSEEING = syntax.COLLECTING | {"clear"}
_VALUES_ONLY = operations.ESCAPES | operations.DETACHES | {"float", "int", "len", "print"}


def all_texts(evidence: Evidence) -> list[Text]:
    """With the user's modules that have made no torch call."""
    texts = evidence.sites.texts
    modules = (module for module in list(sys.modules.values()) if type(module) is ModuleType)
    paths = (vars(module).get("__file__") for module in modules)
    own = (path for path in paths if type(path) is str and texts.owner(path) is Owner.USER)
    return list(dict.fromkeys([*texts.known(), *(texts.text(compile("", p, "exec")) for p in own)]))


def mentions(texts: Iterable[Text], names: Collection[str], home: Text) -> Iterator[Place]:
    """Of `a.b`, every attribute called `b`. Of a variable of the file `home`, also its uses
    there, and in the files that import it."""
    fields = {name.rpartition(".")[2] for name in names}
    for text in texts:
        imported = {node.name for node in text.parents if isinstance(node, ast.alias)}
        variables = set(names) if text is home or "*" in imported else imported.intersection(names)
        for node in text.parents:
            match node:
                case ast.Attribute(attr=name) if name in fields:
                    yield Place(text, node, node.lineno)
                case ast.Name(name) if name in variables:
                    yield Place(text, node, node.lineno)


def is_read(mention: Place) -> bool:
    """Whether something is taken from it there, and not only put in or thrown away."""
    for node in mention.ancestors():
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            return False
        if node is not mention.node and not isinstance(node, ast.Subscript):
            return not (isinstance(node, ast.Attribute) and node.attr in _UNSEEING)
    return True


def may_feed_a_loss(evidence: Evidence, names: Collection[str], home: Text) -> bool:
    """Whether training takes something from the container with its history."""
    reads = filter(is_read, mentions(all_texts(evidence), names, home))
    return any(_keeps_history(read) and _is_in_training(evidence, read) for read in reads)


def _keeps_history(read: Place) -> bool:
    for node in read.ancestors():
        if isinstance(node, ast.Call | ast.Attribute) and node is not read.node:
            if syntax.called(node) in _VALUES_ONLY:
                return False
        switches = [item.context_expr for item in getattr(node, "items", ())]
        switches += getattr(node, "decorator_list", ())
        off = operations.SWITCHES - {"set_grad_enabled"}
        if isinstance(node, ast.JoinedStr) or not off.isdisjoint(map(syntax.called, switches)):
            return False
    return True


def _is_in_training(evidence: Evidence, read: Place) -> bool:
    """It has run, or waits for its turn in code that trains."""
    around = (n for n in read.ancestors() if isinstance(n, ast.For | ast.While | syntax.Function))
    waits = any(evidence.uses.any_in(read, node) for node in around if node is not read.scope)
    is_forward = getattr(read.scope, "name", "") == "forward"
    return waits or is_forward or evidence.lines.has_run(read)
