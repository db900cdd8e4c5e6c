"""`gradsan run` shows the edit that the facts of the run support, or none."""

from pathlib import Path

import harness
import pytest

pytestmark = pytest.mark.slow

_SECTIONS = Path(__file__).with_name("supported.txt").read_text(encoding="utf-8").split("\n=== ")
SHOWN = {title: body for title, _, body in (s.partition("\n") for s in _SECTIONS[1:])}


def marked(text, *marks):
    return [line for line in text.splitlines() if line[:1] in marks]


@pytest.mark.parametrize("title", SHOWN)
def test_the_edit_that_is_shown(project, title):
    body = SHOWN[title]
    project.write("".join(line[2:] + "\n" for line in marked(body, " ", "-")))
    result = harness.watched(project.folder)
    fix = result.alarms[0]["fix"]
    changed = marked(fix["diff"], "+", "-")[2:] if fix else []
    assert sorted(changed) == sorted(line[0] + line[2:] for line in marked(body, "+", "-"))
    assert ("\nunproven edit: " in result.stderr) == bool(fix)
    if fix:
        assert fix["proven"] is False
        project.write("".join(line[2:] + "\n" for line in marked(body, " ", "+")))
        assert harness.plain("train.py", cwd=project.folder).returncode == 0


def test_an_edit_in_another_file_goes_by_that_files_variables(project):
    (project.folder / "memory.py").write_text(
        "import torch\n"
        "class Reader(torch.nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.rnn, self.state = torch.nn.LSTM(4, 4), None\n"
        "    def forward(self, x):\n"
        "        out, self.state = self.rnn(x, self.state)\n"
        "        return out\n"
    )
    project.write("""
        from memory import Reader
        model = nn.Sequential(Reader(), net)
        for _ in range(4):
            model(batch()).sum().backward()
    """)
    diff = harness.watched(project.folder).alarms[0]["fix"]["diff"]
    assert diff.startswith("--- memory.py")
    assert "self.state = tuple(part.detach() for part in self.state)" in diff
