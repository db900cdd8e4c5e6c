"""Real frameworks: a clean run is quiet and unchanged, and a bug is traced to the user's line."""

import importlib.util
import json

import pytest
from harness import gradsan, plain, python
from planting import causes, copy_programs, plant

pytestmark = pytest.mark.slow

PROGRAMS = {
    "transformers": "with_trainer.py",
    "peft": "with_peft.py",
    "accelerate": "with_accelerate.py",
    "lightning": "with_lightning.py",
    "stable_baselines3": "with_stable_baselines3.py",
    "pyro": "with_pyro.py",
    "hydra": "with_hydra.py",
}
# The rule; the file, or None for the program itself; the right text, and the wrong one.
CARRIED = "stale-graph", "tagger.py", "hidden.mean(0).detach()", "hidden.mean(0)"
WRITTEN = "overwritten-value", "tagger.py", "gate = gate * hidden", "gate *= hidden"
KEPT = "graph-leak", "tagger.py", "append(loss.item())", "append(loss)"
UNLISTED = "lost-update", "tagger.py", "nn.ModuleList(", "list("
BUGS = [
    ("transformers", *CARRIED),
    ("transformers", *UNLISTED),
    ("peft", "cut-gradient", None, "states.mean(1)", "torch.tensor(states.tolist()).mean(1)"),
    ("accelerate", *WRITTEN),
    ("accelerate", *KEPT),
    ("lightning", "cut-gradient", None, "return loss\n", "return loss.detach()\n"),
    ("lightning", *KEPT),
    ("stable_baselines3", "overwritten-value", None, "hidden = hidden + ", "hidden += "),
    ("pyro", "overwritten-value", None, "spread = spread + ", "spread += "),
    ("pyro", "cut-gradient", None, "spread + 0.01", "spread.detach() + 0.01"),
    ("hydra", *CARRIED),
]


@pytest.fixture
def program(framework, frameworks, tmp_path, monkeypatch):
    if importlib.util.find_spec(framework) is None:
        pytest.skip(f"{framework} is not installed")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    copy_programs(tmp_path, "frameworks")
    return PROGRAMS[framework]


def findings(path):
    return json.loads(path.read_bytes())["findings"]


@pytest.mark.parametrize("framework", PROGRAMS)
def test_a_clean_run_is_quiet_and_unchanged(tmp_path, program):
    result = gradsan("run", "--report", "found.json", program, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert findings(tmp_path / "found.json") == []
    assert " steps, no findings" in result.stderr
    assert result.stdout.startswith("loss ")
    assert result.stdout == plain(program, cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("framework", "rule", "file", "right", "wrong"), BUGS, ids=[f"{b[0]}-{b[1]}" for b in BUGS]
)
def test_a_bug_is_traced_to_the_users_line(tmp_path, program, rule, file, right, wrong):
    place = plant(tmp_path / (file or program), right, wrong)
    result = gradsan("run", "--report", "found.json", program, cwd=tmp_path)
    found = findings(tmp_path / "found.json")
    assert causes(found) == [(rule, *place)], result.stderr
    (finding,) = found
    assert finding["severity"] != "note"
    assert result.returncode == finding["crash"]
    assert {p["path"] for p in finding["related"] + finding["callers"]} <= {program, "tagger.py"}
    assert "._" not in finding["message"]


@pytest.mark.parametrize("framework", ["hydra"])
def test_install_finds_the_error_behind_hydras_exit(tmp_path, program):
    rule, file, *change = WRITTEN
    place = plant(tmp_path / file, *change)
    install = "import gradsan\ngradsan.install(report='found.json')\nimport hydra\n"
    plant(tmp_path / program, "import hydra\n", install)
    assert python(program, "hydra.job.chdir=true", cwd=tmp_path).returncode == 1
    assert causes(findings(tmp_path / "found.json")) == [(rule, *place)]
