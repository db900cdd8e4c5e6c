"""In a program of several layers, the cause is the line where a value went wrong: not its caller,
and not the place where the harm showed. `# cause` marks that line."""

import textwrap

import harness
import proofreading
import pytest

HEAD = """\
import copy, dataclasses, collections, random
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
torch.manual_seed(0)
"""


def run(folder, parts, script):
    files = {"parts.py": parts, "train.py": "from parts import *\n" + textwrap.dedent(script)}
    marked = []
    for name, source in files.items():
        source = HEAD + textwrap.dedent(source)
        (folder / name).write_text(source, encoding="utf-8")
        lines = enumerate(source.splitlines(), 1)
        marked += [(name, number) for number, line in lines if line.endswith("# cause")]
    return harness.watched(folder), marked


def loop(setup, loss, trained="net", steps=8):
    return f"""{textwrap.dedent(setup)}
optimizer = torch.optim.SGD({trained}.parameters(), lr=0.01)
for step in range({steps}):
    x = torch.randn(8, 4)
{textwrap.indent(textwrap.dedent(loss).strip(), "    ")}
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


CELL = """
        class Cell(nn.Module):
            def __init__(self):
                super().__init__()
                self.mix = nn.Linear(4, 4)
"""
NET = "net = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))\n"

# The library, the script, the kind, and words of the message or the help.
BUGS = {
    "entry of a returned dict": (
        CELL
        + """
            def forward(self, x, state):
                h = torch.tanh(self.mix(x + state["h"]))
                return h.sum(), {"h": h, "count": state["count"] + 1}
        """,
        loop(
            'net, state = Cell(), {"h": torch.zeros(4), "count": 0}',
            "loss, state = net(x, state)  # cause",
        ),
        "carried",
        "`state['h']` carries",
    ),
    "field of a dataclass in a trainer": (
        CELL
        + """
            def forward(self, x, memory):
                fast = torch.tanh(self.mix(x + memory.fast))
                return Output(fast.mean(), Memory(0, fast))

        @dataclasses.dataclass
        class Memory:
            age: int
            fast: torch.Tensor

        Output = collections.namedtuple("Output", "loss memory")

        class Trainer:
            def __init__(self, net):
                self.net, self.memory = net, Memory(0, torch.zeros(4))
            def loss(self, x):
                output = self.net(x, self.memory)
                self.memory = output.memory  # cause
                return output.loss
        """,
        loop("net = Cell(); trainer = Trainer(net)", "loss = trainer.loss(x)"),
        "carried",
        "`self.memory.fast.detach()`",
    ),
    "states of stacked cells": (
        """
        class Stack(nn.ModuleList):
            def forward(self, x, states):
                new = []
                for cell, state in zip(self, states):
                    x = cell(x, state)
                    new.append(x)
                return x, new
        """,
        loop(
            "net = Stack(nn.GRUCell(4, 4) for _ in range(2)); run = {'states': [None, None]}",
            """
            out, states = net(x, run["states"])
            run.update(states=states)  # cause
            loss = out.mean()
            """,
        ),
        "stored",
        "each tensor in `run['states']`",
    ),
    "average that a helper updates in place": (
        """
        def blend(average, new):
            average.mul_(0.9).add_(new, alpha=0.1)  # cause
        """,
        loop(
            NET + "centre = torch.zeros(4)",
            "out = net(x)\nblend(centre, out.mean(0))\nloss = (out - centre).square().mean()",
        ),
        "buffer",
        "`average.detach_()`",
    ),
    "memory that takes any fields": (
        """
        class Memory:
            def __init__(self):
                self.columns = collections.defaultdict(list)
            def push(self, **fields):
                for key, value in fields.items():
                    self.columns[key].append(value)
        """,
        loop(
            NET + "memory = Memory()",
            """
            code = net(x)
            memory.push(seen=x, code=code)  # cause
            loss = net(torch.cat(memory.columns["code"])).mean()
            """,
        ),
        "collected",
        "store `code.detach()`",
    ),
    "sum in a meter": (
        """
        class Meter:
            total = count = 0
            def update(self, value):
                self.total += value  # cause
                self.count += 1
        """,
        loop(NET + "meter = Meter()", "loss = net(x).mean()\nmeter.update(loss)")
        + "(meter.total / meter.count).numpy()",
        "stored",
        "`self.total`",
    ),
    "attribute that training needs": (
        CELL
        + """
            def forward(self, x):
                self.out = self.mix(x)
        """,
        loop("net = Cell()", "net(x)\nloss = net.out.mean()") + "net.out.numpy()  # cause",
        "direct",
        "`.detach().numpy()`",
    ),
    "number in a dict of weighted terms": (
        """
        def terms(out):
            return {"fit": out.square().mean(), "size": out.abs().mean().item()}  # cause
        """,
        loop(
            NET + "weights = {'fit': 1.0, 'size': 0.5}",
            "parts = terms(net(x))\nloss = sum(parts[key] * weights[key] for key in parts)",
        ),
        "number",
        "a term of `loss`",
    ),
    "queue of keys that no backward has used": (
        """
        class Queue:
            keys = torch.zeros(8, 4)
            def rotate(self, new):
                old, self.last = self.keys, new
                self.keys = new  # cause
                return old
        """,
        loop(NET + "queue = Queue()", "loss = (net(x) @ queue.rotate(net(-x)).T).mean()"),
        "stored",
        "`self.keys`",
    ),
    "entry that is moved and then fetched": (
        """
        def moved(result):
            return {key: value.to("cpu") for key, value in result.items()}
        class Loop:
            carry = 0
            def advance(self, net, x):
                result = moved({"carry": net(x + self.carry)})
                self.carry = result.get("carry")  # cause
                return result["carry"].mean()
        """,
        loop(NET + "runner = Loop()", "loss = runner.advance(net, x)"),
        "carried",
        "`self.carry = self.carry.detach()`",
    ),
    "set by name in a helper": (
        """
        class Centre(nn.Module):
            mean = 0.0
            def keep(self, key, value):
                setattr(self, key, value)  # cause
            def forward(self, z):
                self.keep("mean", 0.9 * self.mean + 0.1 * z.mean(0))
                return z - self.mean
        """,
        loop(NET + "centre = Centre()", "loss = centre(net(x)).square().mean()"),
        "stored",
        "`value.detach()`",
    ),
    "replay memory": (
        """
        Item = collections.namedtuple("Item", ["seen", "code"])
        class Replay:
            def __init__(self):
                self.items = collections.deque(maxlen=4)
            def add(self, seen, code):
                self.items.append(Item(seen, code))  # cause
            def codes(self):
                return torch.cat([item.code for item in self.items])
        """,
        loop(
            NET + "replay = Replay()",
            """
            code = net(x)
            replay.add(x, code)
            loss = (net(x + 1) @ replay.codes().T).mean()
            """,
        ),
        "collected",
        "store `code.detach()`",
    ),
    "list that a hook fills": (
        """
        class Tap:
            def __init__(self, layer):
                self.seen = []
                layer.register_forward_hook(self.note)
            def note(self, module, inputs, output):
                self.seen.append(output)  # cause
            def penalty(self):
                return sum(each.abs().mean() for each in self.seen)
        """,
        loop(NET + "tap = Tap(net[1])", "out = net(x)\nloss = out.mean() + tap.penalty()"),
        "collected",
        "empty `self.seen`",
    ),
    "previous value that a hook keeps": (
        """
        class Drift:
            now = before = None
            def __call__(self, module, inputs, output):
                self.before = self.now  # cause
                self.now = output
            def penalty(self):
                return 0 if self.before is None else F.mse_loss(self.now, self.before)
        """,
        loop(
            NET + "drift = Drift(); net[1].register_forward_hook(drift)",
            "loss = net(x).mean() + drift.penalty()",
        ),
        "stored",
        "`self.before`",
    ),
    "old policy in a rollout": (
        """
        class Rollout:
            def __init__(self):
                self.scores = []
            def add(self, score):
                self.scores.append(score)
            def finish(self):
                self.old = torch.stack(self.scores).flatten()
        def score(net, x):
            return net(x).log_softmax(-1).mean(-1)
        """,
        loop(
            NET
            + textwrap.dedent("""
            rollout = Rollout()
            for _ in range(2):
                rollout.add(score(net, torch.randn(4, 4)))  # cause
            rollout.finish()
            """),
            "loss = (score(net, x) - rollout.old).exp().mean()",
        ),
        "snapshot",
        "keep it as a constant",
    ),
    "part and then the total": (
        """
        def descend(value):
            value.backward()
        """,
        NET
        + textwrap.dedent("""
        fit = net(torch.ones(4)).square().mean()
        descend(fit)
        descend(fit + net[0].weight.norm())  # cause
        """),
        "twice",
        "backward only once",
    ),
    "one loss for two updates": (
        "",
        NET
        + textwrap.dedent("""
        optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
        loss = net(torch.ones(4)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.backward()  # cause
        """),
        "updated",
        "again after the update",
    ),
    "start of an imagined path": (
        """
        def imagine(policy, where):
            for _ in range(3):
                where = policy(where).tanh()  # cause
            return where.mean()
        """,
        NET
        + textwrap.dedent("""
        policy, optimizer = nn.Linear(4, 4), torch.optim.SGD(net.parameters(), lr=0.01)
        code = net(torch.ones(4))
        code.square().mean().backward()
        optimizer.step()
        imagine(policy, code).backward()
        """),
        "undetached-start",
        "`where = where.detach()` before this loop",
    ),
    "empty batch": (
        """
        def region_loss(out, keep):
            if not keep.any():
                return out.new_zeros(())  # cause
            return out[keep].square().mean()
        """,
        loop(NET, "loss = 2 * region_loss(net(x), x[:, 0] > (9 if step == 3 else -9))"),
        "constant",
        "skip the backward",
    ),
    "inner model loaded from the outer": (
        """
        class Learner:
            def __init__(self, net, spare):
                self.net, self.spare = net, spare
            def fork(self):
                self.spare.load_state_dict(self.net.state_dict())  # cause
                return self.spare
        """,
        loop(
            "net = nn.Linear(4, 4); learner = Learner(net, nn.Linear(4, 4))",
            "loss = learner.fork()(x).square().mean()",
            steps=12,
        ),
        "copied",
        "functional_call",
    ),
    "frozen parameters among the inputs": (
        """
        def slopes(loss, module):
            return torch.autograd.grad(loss, inputs=module.parameters())  # cause
        """,
        NET + "net[0].bias.requires_grad = False\nslopes(net(torch.ones(4)).sum(), net)",
        "frozen-input",
        "`[p for p in module.parameters() if p.requires_grad]`",
    ),
    "input of a frozen model": (
        "",
        NET
        + textwrap.dedent("""
        net.requires_grad_(False)
        picture = torch.ones(4)  # cause
        net(picture).sum().backward()
        print(picture.grad)
        """),
        "never-asked",
        "`.requires_grad_()`",
    ),
    "straight-through estimate": (
        CELL
        + """
            def forward(self, z):
                return (self.mix(z) - z).data + z  # cause
        """,
        loop("net = nn.Sequential(nn.Linear(4, 4), Cell())", "loss = net(x).square().mean()"),
        "straight-through",
        "keep this detach",
    ),
    "activation under a backward hook": (
        """
        def block():
            layers = [nn.Linear(4, 4)]
            layers.append(nn.LeakyReLU(0.1, True))  # cause
            return nn.Sequential(*layers)
        """,
        loop(
            "net = block(); net[0].register_full_backward_hook(lambda *_: None)",
            "loss = net(x.requires_grad_()).mean()",
        ),
        "module",
        "remove `inplace=True`",
    ),
    "score that an evaluation returns": (
        """
        def judge(net, x):
            error = net(x).abs().mean()
            return {"error": error, "count": len(x)}  # cause
        """,
        NET
        + textwrap.dedent("""
        errors, counts = zip(*(judge(net, x).values() for x in torch.ones(3, 2, 4)))
        np.mean(errors)
        """),
        "returned",
        "`error.detach()`",
    ),
}


@pytest.mark.parametrize("name", BUGS)
def test_the_cause_is_where_the_value_went_wrong(name, tmp_path):
    parts, script, kind, words = BUGS[name]
    result, marked = run(tmp_path, parts, script)
    assert result.alarms, result.stderr
    finding = result.alarms[0]
    assert [(finding["cause"]["path"], finding["cause"]["line"])] == marked, result.stderr
    assert finding["kind"] == kind, result.stderr
    assert words in " ".join([finding["message"], *finding["help"]]), result.stderr
    assert proofreading.faults([finding], tmp_path) == []
    assert not any("retain_graph" in advice for advice in finding["help"])


def test_the_pattern_of_repeated_layers_is_not_taken_for_a_copied_model(tmp_path):
    setup = """
        net = nn.ModuleDict({"pattern": nn.Linear(4, 4)})
        net["stack"] = nn.Sequential(*(copy.deepcopy(net["pattern"]) for _ in range(2)))
    """
    result, _ = run(tmp_path, "", loop(setup, 'loss = net["stack"](x).mean()', steps=12))
    assert [(f["severity"], f["kind"]) for f in result.findings] == [("note", "idle")]


@pytest.mark.parametrize(
    ("bound", "taken", "kinds"),
    [("hard", "code", ["estimate"]), ("hard", "hard", []), ("_", "code", [])],
)
def test_an_estimate_that_the_next_layer_goes_round(bound, taken, kinds, tmp_path):
    parts = """
        def binarise(soft):
            return (soft.sign() - soft).detach() + soft, (soft.abs() - 1).square().mean()
    """
    loss = f"code = net[0](x)\n{bound}, pull = binarise(code)\nloss = net[2]({taken}).mean() + pull"
    result, _ = run(tmp_path, parts, loop(NET, loss))
    assert [finding["kind"] for finding in result.findings] == kinds, result.stderr


@pytest.mark.parametrize(("kept", "kinds"), [("iter", ["still-frozen"]), ("list", [])])
def test_a_switch_that_cannot_unfreeze(kept, kinds, tmp_path):
    parts = """
        def learn(weights, on):
            for weight in weights:
                weight.requires_grad_(on)
    """
    setup = f"body = {kept}(net[0].parameters())\nlearn(body, on=False)\nlearn(body, on=True)"
    result, _ = run(tmp_path, parts, loop(NET + setup, "loss = net(x).square().mean()"))
    assert [finding["kind"] for finding in result.findings] == kinds, result.stderr


@pytest.mark.parametrize(
    ("between", "second", "retains"),
    [
        ("", "first", False),
        ("optimizer.step()", "out.mean()", False),
        ("", "out.mean()", True),
        ("optimizer.zero_grad()", "first", True),
    ],
)
def test_retaining_is_advised_only_where_it_gives_the_right_gradient(
    between, second, retains, tmp_path
):
    script = f"""
        {NET}
        optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
        out = net(torch.ones(4))
        first = out.square().sum()
        first.backward()
        {between}
        {second}.backward()
    """
    (finding,) = harness.watched(tmp_path, HEAD + textwrap.dedent(script)).alarms
    checked = harness.gradsan("check", "train.py", cwd=tmp_path)
    for text in (*finding["help"], checked.stdout + checked.stderr):
        assert ("`retain_graph=True` to" in text or "needs `retain_graph" in text) == retains, text
