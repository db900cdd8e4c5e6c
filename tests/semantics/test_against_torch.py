"""The static walk and the tables, held against torch.

Each call in samples.txt is put into small programs that may break one of autograd's rules. Where
the check reports an error, torch must raise; and what a table says, the check must report.
"""

import re
import warnings
from collections import defaultdict
from pathlib import Path

import pytest
import torch

from gradsan.drivers.checking.analysis import check_source
from gradsan.findings.settings import Settings
from gradsan.semantics import layers
from gradsan.semantics import operations as ops
from gradsan.source.files import Source

IMPORTS = "import copy, functools, torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
OPERANDS = {
    "a": "u = torch.rand(4, 4, requires_grad=True)\na = u + 0",
    "b": "b = torch.rand(4, 4, requires_grad=True) + 0",
    "c": "c = torch.rand(4, 4) + 0",
    "i": "i = torch.zeros(4, 4, dtype=torch.long)",
    "k": "k = torch.arange(4)",
    "m": "m = torch.rand(4, 4) > 0.5",
}
BACKWARD = "r.sum().backward()"
# The lines before the call and after it.
PROBES = {
    "result": ("", f"r.zero_()\n{BACKWARD}"),
    "twice": ("", f"{BACKWARD}\n{BACKWARD}"),
    "view": ("s = a.sin()", "r.zero_()\ns.sum().backward()"),
    "leaf": ("a = u", "r.zero_()"),
    "history": ("a = u", "copy.deepcopy(r)"),
    "scalar": ("", "r.backward()"),
    "grad": ("", "r.numpy()"),
    "inference": ("with torch.inference_mode():\n    a = torch.rand(4, 4)", ""),
    **{f"write {name}": ("", f"{name}.zero_()\n{BACKWARD}") for name in OPERANDS},
    **{
        f"write {name}, constant {other}": (
            f"{other} = {other}.data",
            f"{name}.zero_()\n{BACKWARD}",
        )
        for name in "ab"
        for other in "ab"
    },
}
UNSAMPLED = {
    *ops.SWITCHES,  # They are no calls on tensors: tests/static has programs for them.
    "has_names",  # It went with named tensors.
}


def read_samples():
    """The calls, by the name that each is a sample of."""
    text = re.sub(r"(?m)^#.*", "", Path(__file__).with_name("samples.txt").read_text("utf-8"))
    samples = defaultdict(list)
    for row in re.split(r"\n+(?=\S)", text.strip()):
        template, words, *names = row.split(" :: ")
        for word in words.split():
            for name in names[0].split() if names else [word]:
                samples[name].append(template.replace("$", word))
    return samples


SAMPLES = read_samples()


def programs(call):
    used = {"a", *re.findall(r"\b[abcikm]\b", call)}
    start = "\n".join(line for name, line in OPERANDS.items() if name in used)
    for probe, (before, after) in PROBES.items():
        needed = set(re.findall(r"\b[abcikm]\b", probe)) | ({"b"} if "," in probe else set())
        if needed <= used and (probe != "inference" or "b" in used):
            yield probe, f"{IMPORTS}{start}\n{before}\nr = {call}\n{after}\n"


def raises(code):
    torch.manual_seed(0)
    try:
        with torch.enable_grad(), warnings.catch_warnings(action="ignore"):
            exec(code, {"unknown": lambda value: value})
    except RuntimeError:
        return True
    return False


def errors(code):
    findings = check_source(Source("sample.py", code.encode()), Settings()).findings
    return [finding.message for finding in findings if finding.severity == "error"]


def promised(name):
    """The probes that must fail for some sample of it, by what the tables say."""
    of_layers = layers.LAYERS_WITH_WEIGHTS | layers.PLAIN_LAYERS
    keeps_input = ops.SAVES_INPUT | ops.ALSO_SAVES_INPUT | ops.PRODUCTS
    pairs = ops.PRODUCTS | (keeps_input & ops.ALSO_SAVES_SECOND)
    traits = {
        "result": ops.SAVES_RESULT | ops.ALSO_SAVES_RESULT | ops.IN_PLACE_SAVES_RESULT,
        "an operand": keeps_input | ops.ALSO_SAVES_SECOND,
        "two operands": () if name in layers.LAYERS_WITH_WEIGHTS else pairs,
        "twice": ops.HOLDING,
        "view": ops.VIEWS | ops.SIBLING_VIEWS,
        "grad": ops.DIFFERENTIABLE - ops.FILLS,
    }
    name = of_layers.get(name) or ops.ALIASES.get(name, name)
    return {probe for probe, names in traits.items() if name in names}


@pytest.mark.parametrize("name", SAMPLES)
def test_the_check_agrees_with_torch(name):
    reported = set()
    for call in SAMPLES[name]:
        assert not raises("\n".join([IMPORTS, *OPERANDS.values(), f"r = {call}"])), call
        written = set()
        for probe, code in programs(call):
            if said := errors(code):
                assert raises(code), f"{said[0]}, in:\n{code}"
                reported.add(probe)
                written.update(re.findall(r"^write (\w)$", probe))
        reported.update(["an operand", "two operands"][: len(written)])
    assert promised(name) <= reported


def test_each_name_in_the_tables_has_a_sample():
    of_layers = layers.LAYERS_WITH_WEIGHTS | layers.PLAIN_LAYERS
    names = {name for _, row in ops.ROWS for name in row} | set(ops.ALIASES) | set(of_layers)
    assert names - set(SAMPLES) - UNSAMPLED <= {"rnn"} <= set(of_layers.values())
