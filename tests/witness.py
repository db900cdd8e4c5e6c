"""Run train.py without gradsan, and work out each parameter's state from copies of all its weights
and gradients at every backward. The states go to witnessed.json."""

import json
import runpy
from pathlib import Path

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

WINDOW = 20  # The last passes of a model, which give the state that it ended in.
modules, optimizers, records = [], [], {}


class Record:
    def __init__(self, tensor):
        self.tensor, self.hooked, self.copy = tensor, False, None
        self.passes = []  # For each: whether it required grad, its gradient, and whether it moved.

    def before_pass(self):
        self.settle()
        self.copy = self.tensor.detach().clone()
        self.passes.append({"trainable": self.tensor.requires_grad, "gradient": None})
        if self.tensor.requires_grad and not self.hooked:
            self.hooked = bool(self.tensor.register_hook(self.got))

    def got(self, gradient):
        if gradient is not None and not torch._C._functorch.is_batchedtensor(gradient):
            values = gradient.detach().to_dense()
            kind = "bad" if not values.isfinite().all() else "some" if values.any() else "zero"
            self.passes[-1]["gradient"] = kind

    def settle(self):
        if self.passes:
            self.passes[-1]["moved"] = not torch.equal(self.copy, self.tensor.detach())

    def moved_in(self, index):
        return -index <= len(self.passes) and self.passes[index]["moved"]

    def state(self, window):
        passes = [self.passes[index] for index in window if -index <= len(self.passes)]
        gradients = {each["gradient"] for each in passes}
        if not self.tensor.isfinite().all() or gradients - {None} == {"bad"}:
            return "non-finite"
        if "some" in gradients:
            return "trained" if any(each["moved"] for each in passes) else "not-updated"
        if "zero" in gradients:
            return "zero-gradient"
        return "no-gradient" if any(each["trainable"] for each in passes) else "frozen"


def comes_and_goes(record, model):
    """As a rare expert does, or a bias whose gradient is rounding error. Either state is true."""
    updates = [i for i in range(-len(record.passes), 0) if any(r.moved_in(i) for r in model)]
    marks = "".join("x" if record.moved_in(index) else "." for index in updates)
    return "....." in marks.strip(".")


def listing(owner, name, instances):
    original = getattr(owner, name)

    def method(self, *args, **kwargs):
        original(self, *args, **kwargs)
        instances.append(self)

    setattr(owner, name, method)


def run_backward(*args, **kwargs):
    # In torch 2.6, `is_compiling()` is false while the compiler traces a backward.
    if torch._C._current_graph_task_id() == -1 and not torch._guards.TracingContext.try_get():
        held = [p for each in optimizers for group in each.param_groups for p in group["params"]]
        for tensor in (*held, *(p for module in modules for p in module.parameters(False))):
            if not nn.parameter.is_lazy(tensor):
                records.setdefault(id(tensor), Record(tensor))
        for record in records.values():
            record.before_pass()
    return engine(*args, **kwargs)


def before_step(optimizer, args, kwargs):
    """The program may have filled `.grad` itself."""
    for tensor in (p for group in optimizer.param_groups for p in group["params"]):
        if (record := records.get(id(tensor))) and not torch.compiler.is_compiling():
            record.passes[-1]["stepped"] = True
            record.got(None if record.passes[-1]["gradient"] else tensor.grad)


def window_of(model):
    """Counted from the end: up to the model's last update, the passes that reached it."""
    indices = range(-max(len(record.passes) for record in model), 0)

    def having(key):
        return [
            i for i in indices if any(r.passes[i].get(key) for r in model if -i <= len(r.passes))
        ]

    last = max([*having("moved"), *having("stepped")], default=-1)
    return [index for index in having("gradient") or indices if index <= last][-WINDOW:]


def states(variables):
    """Each with all the names that the program's globals give it."""
    models = {key: [record] for key, record in records.items()}
    names = {key: [] for key in records}
    for module in sorted(modules, key=lambda module: len(list(module.parameters()))):
        model = [records[id(p)] for p in module.parameters() if id(p) in records]
        models.update((id(record.tensor), model) for record in model)
    for name, value in variables.items():
        named = value.named_parameters(name) if isinstance(value, nn.Module) else [(name, value)]
        for path, tensor in named:
            names.get(id(tensor), []).append(path.replace("._orig_mod", ""))
    for record in records.values():
        record.settle()
    for key, record in records.items():
        model = models[key]
        state = None if comes_and_goes(record, model) else record.state(window_of(model))
        yield {"names": names[key], "elements": record.tensor.numel(), "state": state}


listing(nn.Module, "__init__", modules)
listing(nn.Module, "__setstate__", modules)
listing(torch.optim.Optimizer, "__init__", optimizers)
register_optimizer_step_pre_hook(before_step)
engine = torch.autograd._engine_run_backward
torch.autograd._engine_run_backward = run_backward
try:
    variables = runpy.run_path("train.py", run_name="__main__")
except ValueError:  # Its weights are to be judged all the same.
    variables = {}
Path("witnessed.json").write_text(json.dumps([*states(variables)]), encoding="utf-8")
