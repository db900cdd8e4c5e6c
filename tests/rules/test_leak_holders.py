"""Leaks through hooks, cycles and plain copies; what is said of a store, and the sizes given."""

import ast
import re
import textwrap

import harness
import proofreading
import pytest
from torch._C._autograd import SavedTensor

pytestmark = pytest.mark.slow

START = """\
import collections, copy, dataclasses, torch
from torch import nn
from torch.autograd.graph import saved_tensors_hooks
from torch.utils.checkpoint import checkpoint
torch.manual_seed(0)
net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(net.parameters(), 0.01)
def update(loss, **options):
    optimizer.zero_grad()
    loss.backward(**options)
    optimizer.step()
def batch():
    return torch.randn(16, 4)
"""

# The kind, the text of the shown edit or None, and a program whose cause is marked.
LEAKS = {
    "a state in a dict, behind a loss that adds itself up": (
        "state",
        'memory["h"] = memory["h"].detach()',
        """
        memory = {"h": torch.zeros(16, 1)}
        for _ in range(12):
            loss = 0
            for _ in range(3):
                memory["h"] = memory["h"] + net[2].bias  #!
                loss += (memory["h"] + net(batch())).mean()
            update(loss, retain_graph=True)
        """,
    ),
    "weights that are updated out of place": (
        "weights",
        None,
        """
        w = torch.zeros(4, 1, requires_grad=True)
        for _ in range(12):
            update((batch() @ w - net(batch())).square().mean())
            w = w - w.grad  #!
            w.retain_grad()
        """,
    ),
    "a pack hook that fills a list": (
        "container-in-loss",
        None,
        """
        shelf = []
        def pack(value):
            shelf.append(value)  #!
            return len(shelf) - 1
        for _ in range(12):
            with saved_tensors_hooks(pack, lambda index: shelf[index]):
                loss = net(batch()).square().mean()
            update(loss)
        """,
    ),
    "a record in a list": (
        "container",
        "Row(step, out.detach(), score=loss.detach())",
        """
        @dataclasses.dataclass
        class Row:
            step: int
            out: torch.Tensor
            score: torch.Tensor
        rows = []
        for step in range(12):
            out = net(batch())
            update(loss := out.square().mean())
            rows.append(Row(step, out, score=loss))  #!
        """,
    ),
    "a dict that a function returned": (
        "container",
        "for k, v in run().items()}",
        """
        def run():
            update(loss := net(batch()).square().mean())
            return {"loss": loss, "name": "train", "best": None}
        rows = []
        for _ in range(12):
            rows.append(run())  #!
        """,
    ),
    "a meter that is given numbers too": (
        "chain",
        "value.detach() if torch.is_tensor(value) else value",
        """
        sums = collections.defaultdict(float)
        def add(key, value):
            sums[key] += value  #!
        for _ in range(12):
            update(loss := net(batch()).square().mean())
            add("loss", loss)
            add("rate", 0.01)
        """,
    ),
    "a hook whose list feeds the loss": (
        "container-in-loss",
        None,
        """
        taps = []
        def tap(module, given, out):
            taps.append(out)  #!
        net[1].register_forward_hook(tap)
        for _ in range(12):
            update(net(batch()).square().mean() + taps[-1].abs().mean())
        """,
    ),
    "a hook on all modules, which alone has the list": (
        "container",
        "seen.append(out.detach())",
        """
        def spy():
            seen = []
            def hook(module, given, out):
                seen.append(out)  #!
            return hook
        nn.modules.module.register_module_forward_hook(spy())
        for _ in range(12):
            update(net(batch()).square().mean())
        """,
    ),
    "retained graphs with no optimizer": (
        "container",
        "scores.append(score.detach())",
        """
        scores = []
        for _ in range(12):
            score = net(batch()).sum()
            net.zero_grad()
            score.backward(retain_graph=True)
            scores.append(score)  #!
        """,
    ),
    "a pack hook around a branch that gets no backward": (
        "pack-hook",
        "return value.device, value.cpu().detach()",
        """
        class Offload(saved_tensors_hooks):
            def __init__(self):
                def away(value):
                    return value.device, value.cpu()  #!
                def back(packed):
                    return packed[1].to(packed[0])
                super().__init__(away, back)
        for _ in range(12):
            with Offload():
                out = net(batch())
                shown = out.sigmoid().mean().item()
            update(out.square().mean())
        """,
    ),
    "a pack hook within a checkpoint": (
        "pack-hook",
        "return saved.detach()",
        """
        def keep(saved):
            return saved  #!
        def block(x):
            with saved_tensors_hooks(keep, lambda saved: saved):
                x = net[1](net[0](x))
            return net[2](x)
        x = batch()
        for _ in range(12):
            update(checkpoint(block, x, use_reentrant=False).square().mean())
        """,
    ),
    "an attribute of a tensor that its graph saved": (
        "attribute",
        "hidden.energy = None",
        """
        def measure():
            hidden = net[0](batch())
            hidden.energy = hidden.square().sum()  #!
            print(hidden.energy.item())
        for _ in range(12):
            update(net(batch()).square().mean())
            measure()
        """,
    ),
    "a hook that has bound its own tensor": (
        "tensor-hook",
        None,
        """
        def forward():
            hidden = net[0](batch())
            hidden.register_hook(lambda gradient: gradient * (hidden > 0))  #!
            return net[2](hidden)
        for _ in range(60):
            update(forward().square().mean())
        """,
    ),
    "copies of which the last is read": (
        "copies",
        "del past[:-1]",
        """
        past = [torch.zeros(16, 1)]
        for _ in range(30):
            out = net(batch())
            update((out - past[-1]).square().mean())
            past.append(out.detach().clone())  #!
        """,
    ),
    "large copies that nothing reads": (
        "copies",
        None,
        """
        frames = []
        for step in range(30):
            update(net(batch()).square().mean())
            frames.append({"step": step, "image": torch.rand(100, 100)})  #!
        """,
    ),
}

FILLING = """
kept = {start}
for step in range(30):
    out = net(batch())
    update((out - {target}).square().mean())
    kept.append(out.detach().repeat(1, {width}))
    {each}
{end}
"""


def filling(start="[torch.zeros(16, 1)]", target="kept[-1]", width=1, each="", end=""):
    return FILLING.format(start=start, target=target, width=width, each=each, end=end)


CORRECT = {
    "a buffer with a cap": filling(each="if len(kept) > 500: kept.pop(0)"),
    "a deque": filling(start="collections.deque([torch.zeros(16, 1)], maxlen=500)"),
    "a history that is read": filling(end="print(torch.stack(kept).mean())"),
    "a small log": filling(target="1"),
    "a large log that is saved": filling(target="1", width=1000, end="torch.save(kept, 'log.pt')"),
    "retained graphs that a last backward uses": """
        scores = []
        for _ in range(12):
            scores.append(net(batch()).sum())
            net.zero_grad()
            scores[-1].backward(retain_graph=True)
        update(torch.stack(scores).square().mean())
    """,
    "a pack hook that keeps results until their backward": """
        for _ in range(12):
            with saved_tensors_hooks(lambda x: x, lambda x: x):
                loss = net(batch()).square().mean()
            update(loss)
    """,
    "an attribute that does not lead back": """
        for _ in range(12):
            out = net(batch())
            out.peak = out.detach().max()
            update(out.square().mean())
    """,
}


def run(folder, body, *options):
    source = START + textwrap.dedent(body)
    result = harness.watched(folder, source, *options)
    assert result.returncode == 0, result.stderr
    assert proofreading.faults(result.findings, folder) == []
    return source, result, [f for f in result.findings if f["rule"] == "graph-leak"]


@pytest.mark.parametrize("name", LEAKS)
def test_the_line_the_help_and_the_edit(name, tmp_path):
    kind, edit, body = LEAKS[name]
    if "(saved_tensors_hooks):" in body and not hasattr(SavedTensor, "unpack_hook"):
        pytest.skip("this torch does not say which hook packed a value")
    source, result, (finding,) = run(tmp_path, body)
    assert source.splitlines()[finding["cause"]["line"] - 1].endswith("#!"), result.stderr
    assert finding["kind"] == kind
    for code in re.findall("`(.*?)`", " ".join([finding["message"], *finding["help"]])):
        ast.parse(code)
    assert edit in finding["fix"]["diff"] if edit else not finding.get("fix"), result.stderr


@pytest.mark.parametrize("name", CORRECT)
def test_a_program_like_those_is_quiet(name, tmp_path):
    _, result, found = run(tmp_path, CORRECT[name])
    assert found == [], result.stderr


def test_the_entries_with_history_are_named(tmp_path):
    (finding,) = run(tmp_path, LEAKS["a record in a list"][2])[2]
    assert finding["notes"][0] == "the history is in `rows[-1].out`, `rows[-1].score`"


def test_retain_graph_stays_where_two_passes_share_a_graph(tmp_path):
    body = """
        kept = []
        for _ in range(16):
            out = net(batch())
            optimizer.zero_grad()
            for row in out[:2]:
                row.sum().backward(retain_graph=True)
            optimizer.step()
            kept.append(out)
    """
    (finding,) = run(tmp_path, body)[2]
    assert [edit["text"] for edit in finding["fix"]["edits"]] == ["out.detach()"]


ROWS = 4000
INPUT, HIDDEN, OUTPUT = (4 * ROWS * width for width in (4, 8, 1))
# What a step does besides its update, and the bytes of tensors that this leaves each time.
SIZES = {
    "a result whose graph is spent": ("kept.append(out)", OUTPUT),
    "a forward of its own": ("kept.append(net(torch.randn(ROWS, 4)))", INPUT + HIDDEN + OUTPUT),
    "data that was there before": ("kept.append(net(data[step]))", HIDDEN + OUTPUT),
    "one step in three": ("if step % 3 == 0: kept.append(out)", OUTPUT / 3),
    "two passes a step": (
        "more = net(torch.randn(ROWS, 4)); update(more.mean()); kept.append((out, more))",
        2 * OUTPUT,
    ),
    "a total": ("total = total + net(torch.randn(ROWS, 4)).mean()", INPUT + HIDDEN),
    "plain copies": ("kept.append(out.detach().repeat(1, 8))", HIDDEN),
}
MEASURED = """
ROWS, kept, total = {rows}, [], 0
data = [torch.randn(ROWS, 4) for _ in range(30)]
for step in range(30):
    out = net(torch.randn(ROWS, 4))
    update(out.square().mean())
    {line}
"""


@pytest.mark.parametrize("name", SIZES)
def test_the_size_is_that_of_one_step(name, tmp_path):
    line, expected = SIZES[name]
    _, result, (finding,) = run(tmp_path, MEASURED.format(rows=ROWS, line=line))
    figures = finding["figures"]
    tensors = figures["bytes_per_step"] - figures.get("nodes_bytes_per_step", 0)
    assert tensors == pytest.approx(expected, rel=0.01), result.stderr
    each = float(re.search(r"([\d.]+) kB (more )?each", finding["message"])[1]) * 1000
    assert each == pytest.approx(figures["bytes_per_step"], rel=0.01)


def test_memory_tables_give_what_is_held_in_all(tmp_path):
    line = "kept['outputs'].append(net(torch.randn(ROWS, 4)))"
    body = MEASURED.format(rows=ROWS, line=line).replace("[], 0", "{'outputs': []}, 0")
    memory = run(tmp_path, body, "--memory")[1].report["memory"]
    graph, (device,) = INPUT + HIDDEN + OUTPUT, memory["devices"]
    assert memory["peak_step"] == 30
    assert memory["peak_bytes"] == pytest.approx(30 * graph, rel=0.01)
    holders = {holder["name"]: sum(holder["bytes"].values()) for holder in device["holders"]}
    assert holders["kept['outputs']"] == (device["step"] - 1) * graph
    assert holders["data"] == 30 * INPUT
