"""What must hold of any finding's help, since people paste it. It shares no code with gradsan."""

import ast
import builtins
import copy
import functools
import inspect
import re
import symtable
from pathlib import Path

import torch
import torch.nn.attention
import torch.utils.checkpoint

_PACKAGES = {"torch": torch, "copy": copy}  # A full name says what to import.
_OWNERS = (
    *(torch, torch.Tensor, torch.nn, torch.nn.functional, torch.linalg, torch.autograd, copy),
    *(torch.nn.Module, torch.nn.Linear(1, 1), torch.nn.ReLU(), torch.nn.LSTM(1, 1), torch.nn.utils),
    *(torch.nn.parallel.DistributedDataParallel, torch.utils.checkpoint, torch.finfo()),
    *(torch.optim.Adam, torch.optim.lr_scheduler.StepLR, torch.amp.GradScaler, torch.amp),
    *(torch.autograd.Function, torch.autograd.function.FunctionCtx, torch.autograd.function),
    *(torch._C._FunctionBase, torch.distributions.Normal, torch.nn.attention, list, dict),
    *(torch.nn.attention.SDPBackend, torch.distributed, torch.optim, torch.optim.lr_scheduler),
)
_WITH_KEYWORDS = (
    *(torch.Tensor.backward, torch.autograd.grad, torch.nn.ReLU, torch.nn.RNNBase, torch.nn.Module),
    *(torch.nn.parallel.DistributedDataParallel, torch.utils.checkpoint.checkpoint),
    *(torch.nn.Module.load_state_dict, torch.nn.Module.train, torch.nn.Embedding, torch.optim.Adam),
    *(torch.nn.functional.kl_div, torch.nn.functional.softmax, torch.autocast),
)
_OF_BUILT_FUNCTIONS = {"device", "out", "min", "max", "correction", "requires_grad", "keepdim"}
# How a piece of code may be short of a whole statement. `_` stands for what is left out.
_COMPLETIONS = ("{}", "_{}", "{} pass", "_({} _)", "_ {} _", "{}\ndef _(): pass")
_UNITS = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9}
_SIZE = re.compile(r"([\d.]+) (B|kB|MB|GB)\b")
_EACH = re.compile(r"\b(each|every|per|(a|one) (step|call|pass|backward))\b")
_SMALL = re.compile(r"(1 ?[-+] ?)?\b(\d(?:\.\d+)?e-\d+)")


def faults(findings, folder):
    """Of findings as a JSON report has them, about the files in that folder."""
    found = []
    for finding in findings:
        problems = [*_of_code(finding, Path(folder)), *_of_sizes(finding)]
        problems += _of_margins(finding, Path(folder))
        found += [f"{finding['rule']}: {problem}" for problem in problems]
    return found


@functools.cache
def _in_torch():
    keywords = (name for each in _WITH_KEYWORDS for name in inspect.signature(each).parameters)
    return {name for owner in _OWNERS for name in dir(owner)} | {*keywords} | _OF_BUILT_FUNCTIONS


def _parsed(code):
    for completion in _COMPLETIONS:
        if completion != "_{}" or code[0] in ".[":
            try:
                return ast.parse(completion.format(code))
            except SyntaxError:
                continue
    return None


def _visible(path, line):
    """The names that Python would find at that line."""
    source = path.read_text(encoding="utf-8")
    scopes = ast.FunctionDef | ast.Lambda | ast.ClassDef | ast.ListComp | ast.GeneratorExp
    scopes |= ast.DictComp | ast.SetComp
    nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, scopes))
    starts = {node.lineno for node in nodes if node.lineno <= line <= node.end_lineno}
    names, tables = set(dir(builtins)), [symtable.symtable(source, str(path), "exec")]
    for table in tables:
        if table.get_type() != "class":
            bound = (s for s in table.get_symbols() if s.is_local() or s.is_declared_global())
            names.update(symbol.get_name() for symbol in bound)
        tables += [child for child in table.get_children() if child.get_lineno() in starts]
    return names


def _of_code(finding, folder):
    cause = finding["cause"]
    program = ast.parse("\n".join(p.read_text(encoding="utf-8") for p in folder.glob("*.py")))
    defined = set()
    for node in ast.walk(program):
        if isinstance(node, ast.Attribute | ast.FunctionDef | ast.ClassDef | ast.keyword):
            defined.add(getattr(node, "attr", None) or getattr(node, "name", None) or node.arg)
    for text in finding["help"]:
        yield from _of_classes(text, program)
        visible = _visible(folder / cause["path"], cause["line"])
        for path, line in re.findall(r"(?:\bline |(\S+\.py):)(\d+)", text):
            visible |= _visible(folder / (path or cause["path"]), int(line))
        for code in re.findall(r"`([^`]+)`", text):
            if code.startswith(("gradsan ", "--")):
                continue
            if (tree := _parsed(code)) is None:
                yield f"`{code}` is not Python, in: {text}"
                continue
            for problem in _of_names(tree, visible | {"_"}, _in_torch() | defined):
                yield f"{problem}, in: {text}"


def _of_classes(text, program):
    classes = {node.name: node for node in program.body if isinstance(node, ast.ClassDef)}
    for owner, member in re.findall(r"`(\w+)\.(\w+)", text):
        if owner in classes and member != "apply" and "instance" not in text:
            parts = (x for node in classes[owner].body for x in getattr(node, "targets", [node]))
            if member not in (getattr(x, "name", None) or getattr(x, "id", None) for x in parts):
                yield f"`{owner}` is a class, and has no `{member}`, in: {text}"


def _of_names(tree, visible, existing):
    """A function, method or option may be mentioned by its name alone. A variable may not."""
    first = tree.body[0]
    head = first.targets[0] if isinstance(first, ast.Assign) else getattr(first, "value", None)
    if isinstance(first, ast.Assign) and not isinstance(first.value, ast.Constant):
        head = None
    mentioned = head.func if isinstance(head, ast.Call) else head
    visible = visible | {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    loops = (node.target for node in ast.walk(tree) if isinstance(node, ast.comprehension))
    visible |= {getattr(node, "id", "") for loop in loops for node in ast.walk(loop)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            known = visible | _PACKAGES.keys() | (existing if node is mentioned else set())
            if node.id not in known:
                yield f"`{node.id}` is not in scope"
        elif isinstance(node, ast.Attribute):
            top, *rest = ast.unparse(node).split(".")
            if top in _PACKAGES and all(map(str.isidentifier, rest)):
                try:
                    functools.reduce(getattr, rest, _PACKAGES[top])
                except AttributeError:
                    yield f"there is no `{ast.unparse(node)}`"
            elif node.attr not in existing:
                yield f"nothing has a `{node.attr}`"
        elif isinstance(node, ast.keyword) and node.arg and node.arg not in existing:
            yield f"nothing takes `{node.arg}=`"


def _of_sizes(finding):
    """The figure for one step is said to be that, and nothing larger is."""
    each = finding["figures"].get("bytes_per_step")
    labels = (place["label"] for place in (finding["cause"], *finding["related"]))
    for text in (finding["message"], *labels, *finding["help"], *finding["notes"]) if each else ():
        for clause in re.split(r"; |\. ", text):
            sizes = [float(count) * _UNITS[unit] / each for count, unit in _SIZE.findall(clause)]
            if _EACH.search(clause) and "in all" not in clause:
                if max(sizes, default=0) > 1.05:
                    yield f"a size is more than that of one step, in: {text}"
            elif any(0.95 < ratio < 1.05 for ratio in sizes):
                yield f"the size for one step is not said to be that, in: {text}"


def _of_margins(finding, folder):
    """In a program that stays in a 16-bit type, a margin survives it or is for float32."""
    source = (folder / finding["cause"]["path"]).read_text(encoding="utf-8")
    types = {torch.float16: r"\bfloat16|\.half\b", torch.bfloat16: r"bfloat16"}
    edits = [edit["text"] for edit in (finding["fix"] or {}).get("edits", ())]
    widens = ".float()" in "".join(source.splitlines()[: finding["cause"]["line"]])
    for dtype in (key for key, sign in types.items() if re.search(sign, source) and not widens):
        for text in (*finding["help"], *edits):
            for beside_one, margin in _SMALL.findall(text):
                base = torch.tensor(float(bool(beside_one)), dtype=dtype)
                in_single = re.search(r"float32|\.float\(\)", text)
                if base - float(margin) == base and not in_single:
                    yield f"{margin} is lost in {dtype}, in: {text}"
