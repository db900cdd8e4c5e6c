"""A value that left torch is kept in it: the loss stays the same, and gets its true gradient."""

import ast
import sys
import textwrap
import types

import pytest
import torch

from gradsan.findings.model import Finding
from gradsan.repair.candidates import proposals
from gradsan.rules import recipes
from gradsan.source.files import Source

pytest.importorskip("numpy")
pytestmark = pytest.mark.filterwarnings("ignore:Converting a tensor", "ignore:To copy construct")

IMPORTS = "import math\nimport numpy as np\nimport torch\n"


def mended(folder, files, cut, kind):
    """The texts after the first edit, or None. `cut` is the cause, as `main.py` spells it."""
    for name, text in files.items():
        (folder / name).write_text(text)

    def read(path):
        return Source(path, (folder / path).read_bytes())

    main = read("main.py")
    nodes = (node for node in ast.walk(main.tree) if isinstance(node, ast.expr))
    cause = main.locate(next(node for node in nodes if ast.unparse(node).startswith(cut)))
    finding = Finding("cut-gradient", "warning", "", cause, kind=kind)
    for best, *_ in proposals(finding, recipes(finding.rule), read):
        return files | {patch.after.path: patch.after.text for patch in best.patches}
    return None


def loaded(files, monkeypatch):
    for name in sorted(files, key="main.py".__eq__):
        module = types.ModuleType(name.removesuffix(".py"))
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(files[name], vars(module))
    return module


def program(body, before=""):
    text = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return f"{IMPORTS}{textwrap.dedent(before)}\ndef loss(x):\n{text}\n"


def assert_same_with_gradient(files, after, monkeypatch):
    x = torch.linspace(0.2, 1.3, 6, dtype=torch.float64).view(2, 3).sin().requires_grad_()
    old, new = loaded(files, monkeypatch).loss(x), loaded(after, monkeypatch).loss
    torch.testing.assert_close(new(x), old, check_dtype=False, atol=1e-6, rtol=1e-6)
    assert new(x).requires_grad
    assert torch.autograd.gradcheck(new, x)


@pytest.mark.parametrize(
    "steps",
    [
        "b = np.std(a, axis=1) + a.var() + a.std(ddof=1)",
        "b = np.max(a, axis=0, keepdims=True) - a.min(1).sum()",
        "b = np.maximum(a, 0.5) + np.clip(a, 0.3, 0.8) + np.where(a > 0.6, a, 0)",
        "w = np.linspace(0, 1, 3)\nb = (a * w).dot(w) * np.pi / np.sqrt(2)",
        "b = a.copy().astype(np.float64).T @ np.array([1.0, 2.0])",
        "b = np.concatenate([a, np.roll(a, shift=1, axis=1)], axis=0)[1:] / a.shape[0]",
        "rows = []\nfor row in a:\n    rows.append(np.linalg.norm(row))\nb = np.array(rows)",
        "b = np.exp(a)\nb *= 2\nb /= b.std(axis=0) + 1",
        "b = a * np.sqrt(x.detach().numpy())",
        "b = np.array([np.exp(row) for row in a])",
        "b = 0\nfor i in range(2):\n    b += np.diff(a[i]) ** 2",
    ],
)
def test_numpy_over_several_statements(tmp_path, monkeypatch, steps):
    files = {"main.py": program(f"a = x.detach().numpy()\n{steps}\nreturn torch.from_numpy(b)")}
    after = mended(tmp_path, files, "x.detach().numpy()", "numpy")
    assert_same_with_gradient(files, after, monkeypatch)


@pytest.mark.parametrize(
    ("body", "cut", "kind"),
    [
        (
            "m = x.mean().item()\nr = math.hypot(m, 2)\nreturn torch.tensor(math.pow(2, r))",
            "x.mean().item()",
            "number",
        ),
        (
            "a = x.sum()\nc = math.cos(a)\nreturn torch.tensor([[c, -math.sin(a)], [a.item(), 1]])",
            "math.cos(a)",
            "number",
        ),
        ("h = x.detach()\na = h.cpu().numpy()\nreturn torch.tensor(a.sum())", "x.detach", "detach"),
        ("c = x[0, :1]\nreturn torch.tensor([[c, 0, 2.5], [1, -c, c]])", "torch.tensor", "copy"),
        ("parts = [row[:1] for row in x]\nreturn torch.tensor(parts)", "torch.tensor", "copy"),
    ],
)
def test_numbers_and_tensors_made_of_tensors(tmp_path, monkeypatch, body, cut, kind):
    files = {"main.py": program(body)}
    assert_same_with_gradient(files, mended(tmp_path, files, cut, kind), monkeypatch)


def test_a_helper_in_another_file_is_mended_too(tmp_path, monkeypatch):
    body = "a = x.detach().numpy()\nreturn torch.tensor(energy(a, np.arange(3.0)))"
    files = {
        "main.py": program(body, "from physics import energy"),
        "physics.py": "import numpy as np\ndef energy(v, m):\n    return np.sum(m * v**2)\n",
    }
    after = mended(tmp_path, files, "x.detach().numpy()", "numpy")
    assert_same_with_gradient(files, after, monkeypatch)


def test_an_array_is_followed_out_of_the_function_that_cut_it(tmp_path, monkeypatch):
    helper = "def to_array(t):\n    return t.detach().numpy()"
    files = {"main.py": program("a = to_array(x)\nreturn torch.tensor(np.log(a).mean())", helper)}
    after = mended(tmp_path, files, "t.detach().numpy()", "numpy")
    assert_same_with_gradient(files, after, monkeypatch)


def test_a_log_still_gets_numbers(tmp_path, monkeypatch):
    body = "spread = x.std().item()\ntotal = x.sum() + spread\nlog.append(spread)\nreturn total"
    after = mended(tmp_path, {"main.py": program(body, "log = []")}, "x.std().item()", "number")
    module = loaded(after, monkeypatch)
    module.loss(torch.rand(3, requires_grad=True))
    assert [type(entry) for entry in module.log] == [float]


@pytest.mark.parametrize(
    "step",
    ["np.median(a)", "ndimage.laplace(a)", "a[::-1].copy()", "np.cumsum(a)", "twice(twice(a))"],
)
def test_no_edit_where_torch_would_do_something_else(tmp_path, step):
    before = "from scipy import ndimage\ndef twice(a):\n    return np.add(a, a)"
    files = {"main.py": program(f"a = x.detach().numpy()\nreturn torch.tensor({step})", before)}
    assert mended(tmp_path, files, "x.detach().numpy()", "numpy") is None


@pytest.mark.parametrize(
    ("body", "cut"),
    [
        ("return x + (q - x).detach()", "(q - x).detach()"),
        ("return q - x.detach() + x", "x.detach()"),
        ("gap = (q - x).detach()\nreturn x + gap", "(q - x).detach()"),
        ("return x / x.detach()", "x.detach()"),
    ],
)
def test_a_straight_through_detach_stays(tmp_path, body, cut):
    assert mended(tmp_path, {"main.py": program(body)}, cut, "detach") is None


def test_a_target_stays_detached(tmp_path):
    body = "a = x.detach().numpy()\nb = teacher().detach().numpy()\nreturn torch.tensor(a - b)"
    after = mended(tmp_path, {"main.py": program(body)}, "x.detach().numpy()", "numpy")
    assert "b = teacher().detach()\n" in after["main.py"]
