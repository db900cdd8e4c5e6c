"""Who may import whom. Imports within functions, and those for types only, count too."""

import ast

import harness
import pytest

SOURCE = harness.ROOT / "src" / "gradsan"
# Each may import those before it.
BASE = ["errors", "files", "patching", "semantics", "findings", "source"]
ENGINES = ["runtime", "static", "repair", "output"]
DOORS = ["cli", "lsp", "api", "ipython", "pytest_plugin", "__init__", "__main__"]
ALLOWED = {
    **{name: BASE[: index + 1] for index, name in enumerate(BASE)},
    "torch_internals": ["torch_internals"],
    "ops": ["ops", "errors"],
    **{name: [*BASE, name] for name in ENGINES},
    "rules": [*BASE, "rules"],
    "drivers": [*BASE, *ENGINES, "rules", "drivers"],
    **{name: [*BASE, "output", "drivers", *DOORS] for name in DOORS},
}
ALLOWED["runtime"].append("torch_internals")
# What each part of a rule may use of its engine.
OF_ENGINE = {
    "runtime": ["runtime.facts", "runtime.queries", "runtime.check", "torch_internals"],
    "static": [
        *("static.flow.facts", "static.flow.values", "static.flow.modules"),
        *("static.queries", "static.reporter"),
    ],
    "repair": ["repair.code", "repair.editor", "repair.context", "repair.recipes"],
}
WITHIN_RUNTIME = {
    "process": [],
    "facts": [],
    "queries": ["facts"],
    "capture": ["facts", "process"],
    "adapters": ["facts", "process", "capture"],
    "account": ["facts", "capture", "queries"],
    "check": ["facts", "queries"],
}


def modules():
    """Each module's name, as `runtime.facts.log`, and the full names of what it imports."""
    for path in sorted(SOURCE.rglob("*.py")):
        imported = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, path
                imported.update(f"{node.module}.{alias.name}" for alias in node.names)
        yield ".".join(path.relative_to(SOURCE).with_suffix("").parts), imported


MODULES = dict(modules())


def ours(module):
    names = (name.partition(".") for name in MODULES[module])
    return {rest for top, _, rest in names if top == "gradsan"} - {"", "__version__"}


def within(name, packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def allowed_to(module):
    top, inner, part, *_ = [*module.split("."), "", ""]
    if top == "rules" and part:
        return [*BASE, f"rules.{inner}", *OF_ENGINE.get(part, [])]
    if top == "runtime" and inner in WITHIN_RUNTIME:
        own = [f"runtime.{name}" for name in (inner, *WITHIN_RUNTIME[inner])]
        return [*BASE, "torch_internals", *own]
    return ALLOWED[top]


def test_imports_follow_the_layers():
    wrong = [(m, name) for m in MODULES for name in ours(m) if not within(name, allowed_to(m))]
    assert wrong == []


def test_only_the_run_time_parts_import_torch():
    for module, imported in MODULES.items():
        if any(within(name, ["torch", "gradsan.torch_internals"]) for name in imported):
            parts = module.split(".")
            in_rule = parts[0] == "rules" and parts[2:3] == ["runtime"]
            assert in_rule or parts[0] in ("runtime", "ops", "torch_internals"), module


@pytest.mark.parametrize("package", ["runtime", "static", "repair", "rules", "lsp"])
def test_no_circle_of_imports(package):
    from graphlib import TopologicalSorter

    names = {module.removesuffix(".__init__"): module for module in MODULES}

    def module_of(name):
        return name if name in names else name.rpartition(".")[0]

    edges = {name: set(map(module_of, ours(module))) - {name} for name, module in names.items()}
    inside = {name: needs for name, needs in edges.items() if within(name, [package])}
    assert set(TopologicalSorter(inside).static_order()) >= set(inside)


def test_all_but_the_primitives_is_shielded_from_the_compiler(tmp_path):
    source = """
        import torch
        from gradsan.runtime.adapters.exemptions import exempt_our_code
        import gradsan.ops
        print(*(name.replace(".", " ") for name in exempt_our_code()))
    """
    shielded = set(harness.watched(tmp_path, source).stdout.split())
    assert {"runtime", "rules", "source", "findings", "semantics", "drivers"} <= shielded
    assert "ops" not in shielded
