"""Crashes in projects of several files, and the forms of crash that the cases lack."""

import textwrap

import harness
import pytest

pytestmark = pytest.mark.slow

HEAD = "import copy, sys, threading\nimport torch\nfrom torch import nn\n"
LOOP = """
    from parts import *
    model = Model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(4):
        loss = model(torch.randn(4, 3)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""


def model(init="", forward="return self.layer(x)"):
    return f"""
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(3, 3)
                {init}
            def forward(self, x):
                {forward}
    """


def alone(source):
    return {"train.py": source}


# The causing line ends in "#!". Each entry: the files, the rule, and words that the finding has.
PROGRAMS = {
    "state kept in another file": (
        {
            "train.py": LOOP,
            "parts.py": model(
                "self.h = torch.zeros(4, 3)", "self.h = self.layer(x + self.h); return self.h  #!"
            ),
        },
        "stale-graph",
        "self.h = self.h.detach()",
    ),
    "state kept in a dict": (
        {
            "train.py": LOOP,
            "parts.py": model(
                "self.s = {'h': torch.zeros(4, 3)}",
                "self.s['h'] = self.layer(x + self.s['h']); return self.s['h']  #!",
            ),
        },
        "stale-graph",
        "with `self.s['h'] = self.s['h'].detach()`",
    ),
    "state kept in a list": (
        {
            "train.py": LOOP,
            "parts.py": model(
                "self.s = [torch.zeros(4, 3)]",
                "self.s[0] = self.layer(x + self.s[0]); return self.s[0]  #!",
            ),
        },
        "stale-graph",
        "with `self.s[0] = self.s[0].detach()`",
    ),
    "helper two files away": (
        {
            "train.py": LOOP,
            "parts.py": "\n        from utils.maths import centre"
            + model(forward="return centre(self.layer(x).sigmoid())"),
            "utils/maths.py": """
                def centre(values):
                    values -= 0.5  #!
                    return values
            """,
        },
        "overwritten-value",
        "values = values - 0.5",
    ),
    "cached table in a module's global": (
        {
            "train.py": LOOP,
            "parts.py": "\n        import cache"
            + model(forward="return x @ cache.table(self.layer.weight)"),
            "cache.py": """
                TABLES = {}
                def table(weight):
                    if not TABLES:
                        TABLES[0] = weight.softmax(0)  #!
                    return TABLES[0]
            """,
        },
        "stale-graph",
        "compute `TABLES[0]` anew",
    ),
    "gradients switched off by an import": (
        {
            "train.py": "\n    import setup" + LOOP,
            "parts.py": model(),
            "setup.py": "torch.set_grad_enabled(False)  #!",
        },
        "cut-gradient",
        "switches gradients off",
    ),
    "exec of a file": (
        {
            "train.py": "exec(open('body.py').read())",
            "body.py": """
                w = torch.ones(3, requires_grad=True)
                y = w.exp()
                y.mul_(2)  #!
                y.sum().backward()
            """,
        },
        "overwritten-value",
        "in place of `mul_`",
    ),
    "wrapped and raised again": (
        alone("""
            w = torch.ones(3, requires_grad=True)
            try:
                w[0] = 2  #!
            except RuntimeError as error:
                raise ValueError("the step failed") from error
        """),
        "leaf-write",
        "no_grad",
    ),
    "printed before an exit": (
        alone("""
            loss = torch.ones(3, requires_grad=True) * 2  #!
            try:
                loss.backward()
            except RuntimeError as error:
                print(error, file=sys.stderr)
                sys.exit(1)
        """),
        "non-scalar-loss",
        "shape [3]",
    ),
    "gradient by a slice made afterwards": (
        alone("""
            points = torch.rand(5, 2, requires_grad=True)
            u = points.sin().sum()
            t = points[:, 0]  #!
            torch.autograd.grad(u, t)
        """),
        "lost-leaf",
        "allow_unused=True",
    ),
    "allow_unused already followed": (
        alone("""
            x = torch.rand(5, requires_grad=True)
            w = torch.ones(5, requires_grad=True)
            u = (w * x.detach()).sum()  #!
            (slope,) = torch.autograd.grad(u, x, allow_unused=True)
            print(2 * slope)
        """),
        "cut-gradient",
        "allow_unused=True",
    ),
    "asked for gradients too late": (
        alone("""
            x = torch.rand(5, 3)
            u = nn.Linear(3, 1)(x).sum()
            x.requires_grad_()  #!
            torch.autograd.grad(u, x)
        """),
        "cut-gradient",
        "before the forward",
    ),
    "never asked for gradients": (
        alone("""
            w = torch.zeros(3)  #!
            optimizer = torch.optim.SGD([w], lr=0.1)
            (w - 1).square().sum().backward()
        """),
        "cut-gradient",
        "requires_grad_()",
    ),
    "cleared before use": (
        alone("""
            layer = nn.Linear(2, 2)
            layer(torch.ones(2)).sum().backward()
            layer.zero_grad()  #!
            print(layer.weight.grad.norm())
        """),
        "lost-update",
        "layer.weight",
    ),
    "rows of a Jacobian": (
        alone("""
            x = torch.rand(3, requires_grad=True)
            y = x.exp()
            for i in range(3):
                torch.autograd.grad(y[i], x)  #!
        """),
        "stale-graph",
        "needs `retain_graph=True`",
    ),
    "data set with history in a worker": (
        alone("""
            class Codes(torch.utils.data.Dataset):
                def __init__(self):
                    self.codes = nn.Linear(2, 2)(torch.ones(8, 2))  #!
                def __len__(self):
                    return 8
                def __getitem__(self, index):
                    return self.codes[index]
            loader = torch.utils.data.DataLoader(Codes(), 2, num_workers=1, multiprocessing_context="fork")
            list(loader)
        """),
        "attached-tensor",
        "a DataLoader worker",
    ),
    "attribute left on the host": (
        {
            "train.py": "from parts import *\nModel().to('meta')(torch.ones(2, 3, device='meta'))",
            "parts.py": model("self.mask = torch.ones(3)  #!", "return self.layer(x) * self.mask"),
        },
        "unregistered-tensor",
        "register_buffer",
    ),
    "in a thread": (
        alone("""
            def work():
                gain = torch.ones(3, requires_grad=True).exp()  #!
                for _ in range(2):
                    gain.sum().backward()
            threading.Thread(target=work).start()
        """),
        "stale-graph",
        "`gain` is computed once",
    ),
    "under checkpointing and autocast": (
        alone("""
            from torch.utils.checkpoint import checkpoint
            layer, h = nn.Linear(3, 3), torch.zeros(2, 3)
            for step in range(3):
                with torch.autocast("cpu", dtype=torch.bfloat16):
                    h = checkpoint(layer, h, use_reentrant=False).tanh()  #!
                h.sum().backward()
        """),
        "stale-graph",
        "h = h.detach()",
    ),
    "around compiled code": (
        alone("""
            cell = torch.compile(nn.RNNCell(3, 3), backend="aot_eager")
            h = torch.zeros(2, 3, requires_grad=True)
            for step in range(3):
                h = cell(torch.ones(2, 3), h)  #!
                h.sum().backward()
        """),
        "stale-graph",
        "`h` carries the graph of step 1",
    ),
    "after TorchScript": (
        alone("""
            @torch.jit.script
            def squash(x):
                return x.tanh()
            y = squash(torch.ones(3, requires_grad=True))
            y += 1  #!
            y.sum().backward()
        """),
        "overwritten-value",
        "PYTORCH_JIT=0",
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_crash_is_traced_to_its_line(name, tmp_path):
    files, rule, words = PROGRAMS[name]
    for path, source in files.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(HEAD + textwrap.dedent(source))
    result = harness.watched(tmp_path)
    (finding,) = result.alarms
    cause = finding["cause"]
    assert (finding["rule"], finding["crash"]) == (rule, True), result.stderr
    assert (tmp_path / cause["path"]).read_text().splitlines()[cause["line"] - 1].endswith("#!")
    assert words in result.stderr.partition("error[")[2], result.stderr


def test_call_chain_leads_to_a_helper(tmp_path):
    for path, source in PROGRAMS["helper two files away"][0].items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(HEAD + textwrap.dedent(source))
    finding = harness.watched(tmp_path).findings[0]
    assert finding["cause"]["function"] == "centre"
    assert [place["path"] for place in finding["callers"]][-1] == "train.py"


@pytest.mark.parametrize(
    "source",
    [
        "torch.ones(2, 3) @ torch.ones(2, 3)",
        "w = torch.ones(2, requires_grad=True)\nw.grad\nrate = None\nrate * 2",
        "try:\n    torch.ones(2).sum().backward()\nexcept RuntimeError:\n    undefined",
        "nn.Linear(2, 2)(torch.ones(2).double())",
    ],
)
def test_unrelated_crash_is_no_finding(source, tmp_path):
    result = harness.watched(tmp_path, HEAD + source)
    assert (result.returncode, result.findings) == (1, [])


def test_crash_at_the_far_end_of_a_huge_graph_is_traced(tmp_path):
    source = """
        w = torch.ones(1, requires_grad=True)
        y = first = w.exp()
        for _ in range(80_000):
            y = y + 1
        first += 1
        y.backward()
    """
    result = harness.watched(tmp_path, HEAD + textwrap.dedent(source))
    assert result.returncode == 1
    assert result.findings[0]["cause"]["source"] == "first += 1"
