"""The loops that frameworks hide. Each program is checked with and without the line that starts
its loop, and is run by the real framework.

A file in frameworks/ has the lines before and after `### BODY`, then the bodies. The line to blame
ends in `# SEVERITY RULE`.
"""

import json
import re
from pathlib import Path

import harness
import pytest

from gradsan.drivers.checking.analysis import check_source
from gradsan.findings.settings import Settings
from gradsan.source.files import Source
from gradsan.source.project import Project
from gradsan.static.flow.imports import Program
from gradsan.static.flow.walks import Walks

LABEL = re.compile(r"# (error|warning) ([a-z-]+)$")


def read(framework):
    text = (Path(__file__).parent / "frameworks" / f"{framework}.txt").read_text("utf-8")
    prelude, _, start, *parts = re.split(r"^### (.*)\n", text, flags=re.MULTILINE)
    return prelude, start, dict(zip(parts[::2], parts[1::2], strict=True))


def programs():
    for framework in ("lightning", "transformers"):
        prelude, start, bodies = read(framework)
        for name, body in bodies.items():
            yield pytest.param(prelude + body + start, id=f"{framework}: {name}")
            if not name.startswith("fit only"):
                yield pytest.param(prelude + body, id=f"{framework}, never started: {name}")


def check(code):
    return check_source(Source("train.py", code.encode()), Settings()).findings


@pytest.mark.parametrize("code", list(programs()))
def test_only_the_labelled_line_is_blamed(code):
    labels = ((LABEL.search(line), number) for number, line in enumerate(code.splitlines(), 1))
    found = [(f.severity, f.rule, f.cause.line) for f in check(code) if f.severity != "note"]
    assert found == [(*label.groups(), number) for label, number in labels if label]


RUN_EACH = """
import json, pathlib
raised = []
for path in pathlib.Path("programs").iterdir():
    try:
        exec(path.read_text(), {"__name__": "__main__"})
    except RuntimeError:
        raised.append(path.name)
pathlib.Path("raised.json").write_text(json.dumps(sorted(raised)))
"""


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["lightning", "transformers"])
def test_the_framework_raises_where_an_error_is_claimed(framework, frameworks, tmp_path):
    pytest.importorskip(framework)
    prelude, start, bodies = read(framework)
    bodies = {name: body for name, body in bodies.items() if not name.startswith("unrun")}
    (tmp_path / "programs").mkdir()
    for name, body in bodies.items():
        (tmp_path / "programs" / name).write_text(prelude + body + start)
    (tmp_path / "each.py").write_text(RUN_EACH)
    result = harness.plain("each.py", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    errors = sorted(name for name, body in bodies.items() if "# error" in body)
    assert json.loads((tmp_path / "raised.json").read_text()) == errors


HOOKS = """
prepare_data setup configure_model on_fit_start on_train_start on_train_epoch_start
on_train_batch_start on_before_zero_grad on_before_backward on_after_backward
on_before_optimizer_step configure_gradient_clipping on_train_batch_end on_validation_model_eval
on_validation_start on_validation_epoch_start on_validation_batch_start validation_step
on_validation_batch_end on_validation_epoch_end on_validation_end on_validation_model_train
on_train_epoch_end on_train_end on_fit_end
"""
ORDERED = """
class Model(Base):
    def training_step(self, batch, index):
        mark("training_step")
        return self.loss(batch)
    def configure_optimizers(self):
        mark("configure_optimizers")
        return super().configure_optimizers()
{hooks}
def mark(name):
    print(name, torch.is_grad_enabled(), torch.is_inference_mode_enabled())
    torch.ones(1, requires_grad=True).neg()
L.Trainer(limit_val_batches=1, **QUIET).fit(Model(), data, data)
"""


@pytest.mark.slow
def test_hooks_come_in_lightnings_order_and_mode(frameworks, tmp_path):
    pytest.importorskip("lightning")
    hooks = (f"    def {h}(self, *a, **k):\n        mark({h!r})" for h in HOOKS.split())
    code = read("lightning")[0] + ORDERED.format(hooks="\n".join(hooks))
    (tmp_path / "train.py").write_text(code)
    result = harness.plain("train.py", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    project = Project()
    project.hold(Source("train.py", code.encode()))
    facts = next(iter(Walks(Program(project, project.file("train.py")))))
    marks = [node for node in facts.nodes if node.op == "neg"]
    walked = [f"{n.when.context.caller.context.function} {n.grad} False" for n in marks]
    assert walked == result.stdout.splitlines()


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("backward is called twice", "remove this call"),
        ("the step clips", "option gradient_clip_val"),
        ("a scheduler is not returned", "the trainer steps it"),
    ],
)
def test_help_leaves_the_loop_to_the_framework(name, advice):
    prelude, start, bodies = read("lightning")
    assert advice in check(prelude + bodies[name] + start)[0].help[0]


def test_a_line_that_stands_for_the_framework_says_so():
    prelude, start, bodies = read("lightning")
    finding = check(prelude + bodies["the loss is not reduced"] + start)[0]
    assert finding.related[0].label == "this raises (Lightning calls backward on this result)"
