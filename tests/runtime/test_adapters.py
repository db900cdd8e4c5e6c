"""The same bug gets the same line, however the job is run."""

import re

import harness
import pytest
import torch

pytestmark = pytest.mark.slow

PROGRAM = """\
import torch
from torch import nn

torch.manual_seed(0)

class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(6, 12)
        self.second = nn.Linear(12, 12)
        self.last = nn.Linear(12, 2)

    def inner(self, x):
        y = self.second(x).sigmoid()
        scale = (y.square().sum(1, keepdim=True) + 1).log()
        return y * scale

    def forward(self, x):
        x = self.first(x).relu()
        x = self.inner(x)
        return self.last(x)

def main():
    for turn in range(24):
        data = torch.randn(16, 6)
        scores = net(data)
        size = scores.abs().mean()
        loss = (scores - data[:, :2]).square().mean() + size / 8
        trainer.zero_grad()
        loss.backward()
        trainer.step()
    print([weight.detach().sum() for weight in net.parameters()], torch.rand(1))

net = Tagger()
trainer = torch.optim.Adam(net.parameters(), lr=0.01)
main()
"""
BUGS = {
    "none": ("", {}),
    "cut": ("cut-gradient", {"second(x).sigmoid()": "second(x.detach()).sigmoid()  #!"}),
    "term": ("cut-gradient", {"scores.abs().mean()": "float(scores.abs().mean())  #!"}),
    "slope": ("nan-grad", {"return y * scale": "return y * scale + (y - y).pow(0.5)  #!"}),
    "domain": ("nan-grad", {"return y * scale": "return y * scale + (y - 2).log()  #!"}),
    "write": ("overwritten-value", {"return y * scale": "y *= scale  #!\n        return y"}),
    "layer": (
        "overwritten-value",
        {
            "nn.Linear(12, 2)\n": "nn.Linear(12, 2)\n        self.drop = nn.Dropout(0.1, True)  #!\n",
            "self.first(x).relu()": "self.drop(self.first(x).relu())",
        },
    ),
    "view": ("view-write", {"return y * scale": "y.chunk(2)[0].mul_(2)  #!\n        return y"}),
    "uncleared": (
        "uncleared-grad",
        {"        trainer.zero_grad()\n": "", "loss.backward()": "loss.backward()  #!"},
    ),
    "unlisted": (
        "lost-update",
        {
            "net.parameters(), lr=0.01)": "[p for n, p in net.named_parameters()"
            ' if "second" not in n], lr=0.01)  #!'
        },
    ),
    "early": (
        "overwritten-value",
        {
            "        trainer.step()\n": "",
            "        trainer.zero_grad()\n": "        trainer.step()  #!\n"
            "        trainer.zero_grad()\n",
        },
    ),
    "carried": (
        "stale-graph",
        {
            "nn.Linear(12, 2)\n": "nn.Linear(12, 2)\n        self.mean = torch.zeros(12)\n",
            "        return self.last(x)": "        out = self.last(x - self.mean)\n"
            "        self.mean = x.mean(0)  #!\n        return out",
        },
    ),
}
GROUP = """\
import torch.distributed as dist
from torch.distributed import fsdp
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
"""
HALVES = """\
def in_halves(data):
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        parts = [pool.submit(net, x).result() for pool, x in zip((one, other), data.chunk(2))]
    return torch.cat(parts)

def main():"""
POOLS = "from concurrent.futures import ThreadPoolExecutor\nfrom torch import nn"
COMPILED = {"net = Tagger()": 'net = torch.compile(Tagger(), backend="aot_eager")'}
CHECKPOINT = "torch.utils.checkpoint.checkpoint(self.inner, x, use_reentrant={})"
WAYS = {
    "compiled": COMPILED,
    "broken-up": COMPILED
    | {"        scale = ": "        self.note = y.max().item()\n        scale = "},
    "compiled-checkpoint": COMPILED | {"self.inner(x)": CHECKPOINT.format(False)},
    "compiled-step": {
        "def main():\n    for turn in range(24):\n": '@torch.compile(backend="aot_eager")\n'
        "def turn():\n    if True:\n",
        "        trainer.step()\n": "        trainer.step()\n"
        "def main():\n    for _ in range(24):\n        turn()\n",
        "optim.Adam": "optim.SGD",
    },
    "reentrant": {"self.inner(x)": CHECKPOINT.format(True)},
    "fused": {"lr=0.01)": "lr=0.01, fused=True)"},
    "ddp": {
        "net = Tagger()": GROUP
        + "net = nn.parallel.DistributedDataParallel(Tagger(), find_unused_parameters=True)",
        "\nmain()": "\nmain()\ndel net",
    },
    "fsdp1": {
        "net = Tagger()": GROUP + "net = fsdp.FullyShardedDataParallel(Tagger(), "
        'device_id=torch.device("cpu"), use_orig_params=True)'
    },
    "fsdp2": {
        "net = Tagger()": GROUP + 'net, mesh = Tagger(), dist.init_device_mesh("cpu", (1,))\n'
        "for part in (net.second, net):\n    fsdp.fully_shard(part, mesh=mesh)"
    },
    "replicas": {
        "from torch import nn": POOLS,
        "net(data)": "in_halves(data)",
        "def main():": HALVES,
    },
    "worker": {
        "from torch import nn": POOLS,
        "\nmain()": "\nThreadPoolExecutor().submit(main).result()",
    },
    "profiled": {
        "\nmain()": "\nwith torch.profiler.profile() as run:\n    main()\n"
        "print(len(run.events()), sorted(event.key for event in run.key_averages()))"
    },
}
CELLS = {
    "compiled": "cut slope domain write layer view carried",
    "broken-up": "cut",
    "compiled-checkpoint": "slope",
    "compiled-step": "cut uncleared",
    "reentrant": "cut slope write unlisted",
    "fused": "early",
    "ddp": "term",
    "fsdp1": "cut uncleared unlisted early",
    "fsdp2": "cut uncleared unlisted slope",
    "replicas": "cut slope write",
    "worker": "write",
    "profiled": "uncleared slope",
}


def build(way, bug):
    if way == "fsdp2" and torch.__version__ < "2.8":
        pytest.skip("this FSDP2 needs a GPU")
    if (way, bug) == ("compiled-step", "uncleared") and torch.__version__ < "2.7":
        pytest.skip("this compiler drops the line of a call at which it breaks a graph")
    source = PROGRAM
    for old, new in (*BUGS[bug][1].items(), *WAYS[way].items()):
        assert old in source
        source = source.replace(old, new)
    return source


@pytest.mark.parametrize(
    ("way", "bug"), [(w, b) for w, bugs in CELLS.items() for b in bugs.split()]
)
def test_the_line_is_named(tmp_path, way, bug):
    source = build(way, bug)
    line = source[: source.index("#!")].count("\n") + 1
    result = harness.watched(tmp_path, source)
    found = [(f["rule"], f["cause"]["line"]) for f in result.alarms]
    assert found == [(BUGS[bug][0], line)], result.stderr
    assert result.alarms[0]["kind"] not in ("suspects", "unknown", "untraced")
    assert not re.search("_orig_mod|_fsdp_wrapped|torch_dynamo", str(result.alarms))


@pytest.mark.parametrize(
    "way", ["compiled-step", "broken-up", "reentrant", "fsdp1", "fsdp2", "replicas", "profiled"]
)
def test_a_correct_job_is_quiet_and_unchanged(tmp_path, way):
    source = build(way, "none") + COUNT * (way in ("broken-up", "compiled-step"))
    result = harness.watched(tmp_path, source)
    assert (result.findings, result.report["unobserved"]) == ([], [])
    assert {parameter["state"] for parameter in result.report["parameters"]} == {"trained"}
    assert result.stdout == harness.plain("train.py", cwd=tmp_path).stdout != ""


COUNT = """
print(torch._dynamo.utils.counters["stats"])
"""


def test_a_second_run_for_a_nan_leaves_dice_and_statistics_alone(tmp_path):
    source = """
        import torch
        from torch import nn
        torch.manual_seed(0)
        net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.ReLU())
        @torch.compile(backend="aot_eager")
        def length(x):
            return (net(x) * 0).sqrt().sum()
        for _ in range(3):
            length(torch.randn(8, 4)).backward()
        print(net[1].running_mean, net[1].num_batches_tracked, torch.rand(1))
    """
    result = harness.watched(tmp_path, source)
    assert [(f["kind"], f["cause"]["line"]) for f in result.findings] == [("singular", 8)]
    assert result.stdout == harness.plain("train.py", cwd=tmp_path).stdout != ""


def test_code_compiled_before_the_watch_is_not_compiled_again(tmp_path):
    source = """
import gradsan, torch
graphs, layer = [], torch.nn.Linear(2, 2)
run = torch.compile(layer, backend=lambda graph, inputs: graphs.append(graph) or graph.forward)
run(torch.ones(2))
with gradsan.watch():
    for _ in range(3):
        run(torch.ones(2)).sum().backward()
print(len(graphs))
"""
    (tmp_path / "train.py").write_text(source)
    assert harness.plain("train.py", cwd=tmp_path).stdout == "1\n"


def test_a_graph_made_by_another_threads_backward_keeps_its_lines(tmp_path):
    """On a device, every `create_graph=True` is like this."""
    source = """
        import torch
        from concurrent.futures import ThreadPoolExecutor
        net = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
        trainer = torch.optim.SGD(net.parameters(), lr=0.1)
        for _ in range(12):
            x = torch.randn(4, 2, requires_grad=True)
            y = net(x).sum()
            with ThreadPoolExecutor(1) as pool:
                [slope] = pool.submit(torch.autograd.grad, y, x, create_graph=True).result()
            loss = y + (slope * 0).square().sum().sqrt()
            trainer.zero_grad()
            loss.backward()
            trainer.step()
    """
    result = harness.watched(tmp_path, source)
    assert [(f["kind"], f["cause"]["line"]) for f in result.alarms] == [("singular", 11)]
    assert result.report["unobserved"] == []
