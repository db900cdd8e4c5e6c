"""Weights that are not trained: the line marked `# cause`, and the edit that `run` shows. A line
marked "-" is only in the wrong program, and one marked "+" only in the repaired one."""

from pathlib import Path

import harness
import pytest

from gradsan.findings.model import Edit
from gradsan.source.files import read
from gradsan.source.patches import patch

SECTIONS = Path(__file__).with_name("untrained.txt").read_text(encoding="utf-8").split("\n=== ")
PROGRAMS = {title: body for title, _, body in (s.partition("\n") for s in SECTIONS[1:])}
TRAINING = """\
  model = Model()
  opt = torch.optim.SGD(model.parameters(), lr=0.1)
  for _ in range(8):
      opt.zero_grad()
      model(batch()).square().mean().backward()
      opt.step()
"""
MODEL = """\
  class Model(nn.Module):
      def forward(self, x):
          return self.head(self.body(x))
      def __init__(self, deep=True):
          super().__init__()
          self.head = nn.Linear(4, 1)
"""


def side(body, mark):
    body = body.replace("MODEL\n", MODEL).replace("TRAINING\n", TRAINING)
    return "".join(line[2:] + "\n" for line in body.splitlines() if line[:1] in (" ", mark))


@pytest.mark.parametrize("title", PROGRAMS)
def test_the_cause_and_the_edit(project, title):
    lines = project.write(side(PROGRAMS[title], "-")).decode().splitlines()
    result = harness.watched(project.folder)
    marked = [number for number, line in enumerate(lines, 1) if line.endswith("# cause")]
    assert result.returncode == 0, result.stderr
    assert [alarm["cause"]["line"] for alarm in result.alarms] == marked, result.stderr
    edits = [
        Edit(**e) for alarm in result.alarms for e in (alarm.get("fix") or {}).get("edits", ())
    ]
    edited = patch(read(project.script), edits).after.text
    assert edited == project.program(side(PROGRAMS[title], "+")), result.stderr
    if edits:
        again = harness.watched(project.folder, edited)
        assert (again.returncode, again.alarms) == (0, []), again.stderr
