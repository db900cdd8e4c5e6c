"""`%load_ext gradsan`, in a real Jupyter kernel and in IPython's terminal."""

import json
import re
import textwrap
from dataclasses import dataclass, field

import pytest
from harness import ROOT, TIME_LIMIT, python

pytestmark = pytest.mark.slow

manager = pytest.importorskip("jupyter_client.manager")
pytest.importorskip("ipykernel")

MODEL = """
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    x = torch.randn(16, 4)
"""
FORWARD = "loss = model(x).square().mean()"
NET = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = nn.Linear(4, 8), nn.Linear(8, 1)
            self.frozen = True

        def forward(self, x):
            hidden = self.body(x).sigmoid()
            {}
            return self.head(hidden)

    model, x = Net(), torch.randn(16, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
"""
TRAIN = """
    for _ in range(12):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
"""
UNCLEARED = TRAIN.replace("optimizer.zero_grad()", "pass")


@dataclass
class Cell:
    number: int = 0
    kinds: list = field(default_factory=list)
    printed: str = ""
    error: str = ""
    shown: list = field(default_factory=list)
    html: str = ""
    text: str = ""  # A closing line, a table or an answer.

    def take(self, message):
        kind, content = message["msg_type"], message["content"]
        self.kinds.append(kind)
        if kind == "stream":
            self.printed += content["text"]
        elif kind == "error":
            self.error += re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"]))
        elif kind == "display_data" and "text/html" not in content["data"]:
            self.text += content["data"]["text/plain"]
        elif kind == "display_data":
            self.shown.append(content["data"]["text/plain"])
            self.html += content["data"]["text/html"]

    @property
    def finding(self):
        assert len(self.shown) == 1, self
        return self.shown[0]

    @property
    def quiet(self):
        return not (self.shown or self.error or self.printed)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder))
        patch.setenv("JPY_SESSION_NAME", str(folder / "fit.ipynb"))
        process, client = manager.start_new_kernel(startup_timeout=TIME_LIMIT, cwd=folder)

    def run(source, cell_id=None):
        cell = Cell()
        client.session.metadata = {"cellId": cell_id} if cell_id else {}
        source = textwrap.dedent(source).strip()
        reply = client.execute_interactive(
            source, output_hook=cell.take, timeout=TIME_LIMIT, stop_on_error=False
        )
        cell.number = reply["content"]["execution_count"]
        return cell

    try:
        assert run("%load_ext gradsan\nimport sys\nassert 'torch' not in sys.modules").quiet
        assert run("import torch\nfrom torch import nn").quiet
        yield run
    finally:
        client.stop_channels()
        process.shutdown_kernel(now=True)


@pytest.fixture
def run(kernel):
    assert kernel("%reload_ext gradsan").quiet
    return kernel


def test_a_right_notebook_is_quiet_and_unchanged(run):
    def weights():
        for source in (MODEL, TRAIN, TRAIN, *[FORWARD, "loss.backward()", MODEL, TRAIN] * 4):
            assert run(source).quiet
        return run("print(model[0].weight.tolist())").printed

    watched = weights()
    assert " steps, no findings" in run("%gradsan report").finding
    assert run("%gradsan off").quiet
    assert watched == weights()


def test_a_cell_that_trained_closes_with_what_is_true_of_that_cell(run):
    assert not run(MODEL).text
    all_trained = "gradsan: 12 steps, no findings. 4 of 4 parameters trained."
    assert run(TRAIN.replace("12", "150")).text == all_trained.replace("12", "150")
    assert run(TRAIN).text == run(TRAIN).text == all_trained
    assert run(UNCLEARED).text.startswith("gradsan: 12 steps, 1 warning. 4 of 4")
    run("optimizer.param_groups[0]['lr'] = 0")
    stopped = run(TRAIN.replace("12", "2")).text
    assert stopped.startswith("gradsan: 2 steps, no findings, but nothing was training at the end")
    assert "`%gradsan why model.*`" in stopped
    run("other = nn.Linear(4, 1)\noptimizer = torch.optim.SGD(other.parameters(), lr=0.1)")
    assert run(TRAIN.replace("model", "other")).text == all_trained.replace("4", "2")
    assert not run("other(x).sum().backward()").text


def test_health_and_why_answer_from_what_was_watched(run):
    net = run(NET.format("hidden = torch.tensor(hidden.tolist())"))
    run(TRAIN)
    assert re.search(r"model.body.\* +no-gradient", run("%gradsan health").text)
    assert "2 no-gradient (model.body.*)" in run("%gradsan report").finding
    for switch in ("pass", "%gradsan off", "%gradsan on"):
        run(switch)
        answer = run("%gradsan why body").text
        assert answer.startswith("model.body.* (2 tensors): no-gradient")
        assert f"> fit.ipynb:cell {net.number}:9 " in answer
    assert "the nearest: `model.head`" in run("%gradsan why haed").printed


def test_a_crash_names_the_earlier_cell_under_an_unchanged_traceback(run):
    net = run(NET.format("hidden += 1"))
    crashed = run(TRAIN)
    assert crashed.finding.startswith("error[overwritten-value]: `hidden`")
    assert f"--> fit.ipynb:cell {net.number}:9\n" in crashed.finding
    assert f"::: fit.ipynb:cell {crashed.number}:3\n" in crashed.finding
    assert crashed.kinds.index("error") < crashed.kinds.index("display_data")
    assert "<iframe" in crashed.html and "hidden += 1" in crashed.html
    run("%gradsan off")
    unwatched = run(TRAIN)
    assert not unwatched.shown
    assert crashed.error == unwatched.error.replace(f"[{unwatched.number}]", f"[{crashed.number}]")


def test_watching_goes_on_after_a_crash_and_the_crash_is_explained_each_time(run):
    run(NET.format("hidden += 1"))
    assert "overwritten-value" in run(TRAIN).finding
    assert "overwritten-value" in run(TRAIN).finding
    assert not run("1 / 0").shown
    assert not run("for").shown
    run(MODEL)
    assert run(TRAIN).quiet
    assert run(UNCLEARED).finding.startswith("warning[uncleared-grad]")


@pytest.mark.parametrize(
    "backward", ["loss.backward()", "optimizer.zero_grad()\nloss.backward()\noptimizer.step()"]
)
def test_running_a_cell_twice_is_named(run, backward):
    run(MODEL)
    run(FORWARD)
    assert run(backward).quiet
    for _ in range(2):
        finding = run(backward).finding
        assert finding.startswith("error[stale-graph]: you ran this cell twice: ")
        assert "help: run the cell with the forward again first" in finding
    run(FORWARD)
    assert run(backward).quiet


def test_an_edited_cell_is_known_by_its_id(run):
    run(MODEL)
    run(FORWARD)
    run("loss.backward()", cell_id="b")
    assert "you ran this cell twice" in run("loss.backward()\nloss", cell_id="b").finding


def test_a_state_carried_into_the_second_run_keeps_its_own_advice(run):
    run("cell, x, state = nn.RNNCell(4, 4), torch.randn(2, 4), torch.zeros(2, 4)")
    step = "state = cell(x, state)\nstate.sum().backward()"
    assert run(step).quiet
    finding = run(step).finding
    assert "you ran this cell twice: `state` carries the graph" in finding
    assert "state = state.detach()" in finding


def test_a_second_run_is_not_blamed_for_what_it_did_not_do(run):
    run(MODEL)
    run(FORWARD)
    run("loss.backward()")
    run(FORWARD)
    other = run("(2 * loss).backward()")
    finding = run("loss.backward()").finding
    assert f"cell {other.number}:1" in finding and "twice" not in finding
    loop = FORWARD + "\nfor _ in range(2):\n    loss.backward()"
    assert "twice" not in run(loop).finding + run(loop).finding


def test_a_warning_comes_back_with_its_cell_until_it_is_mended(run):
    run(MODEL)
    for _ in range(2):
        cell = run(UNCLEARED)
        assert cell.finding.startswith("warning[uncleared-grad]")
        assert f"cell {cell.number}:3" in cell.finding
    assert run(TRAIN).quiet


def test_steps_taken_one_run_at_a_time_count_as_a_loop(run):
    run(MODEL)
    step = "model(x).square().mean().backward()\noptimizer.step()"
    shown = [text for _ in range(5) for text in run(step).shown]
    assert [text.partition(":")[0] for text in shown] == ["warning[uncleared-grad]"]


def test_a_suspicion_is_a_note_until_a_later_cell_disproves_it(run):
    run(NET.format("hidden = torch.tensor(hidden.tolist()) if self.frozen else hidden"))
    finding = run(TRAIN).finding
    assert finding.startswith("note[cut-gradient]") and "true so far" in finding
    assert run("pass").quiet
    assert run("%gradsan report").finding.startswith("warning[cut-gradient]")
    run("model.frozen = False")
    assert run(TRAIN).quiet
    assert "no findings" in run("%gradsan report").finding


def test_notes_on_waste_follow_the_cell_that_trained(run):
    run(MODEL + "    x.requires_grad_()")
    assert run(TRAIN).finding.startswith("note[needless-grad]")
    assert run("pass").quiet


def test_timed_and_captured_cells_have_their_source(run):
    net = run("%%time" + textwrap.dedent(NET.format("hidden += 1")))
    crashed = run("%%time" + textwrap.dedent(TRAIN))
    assert f"cell {net.number}:9\n9 |         hidden += 1" in crashed.finding
    assert f"cell {crashed.number}:3\n3 |     model(x)" in crashed.finding
    run(MODEL)
    captured = run("%%capture" + textwrap.dedent(UNCLEARED))
    assert f"cell {captured.number}:3" in run("%gradsan report").finding


def test_a_module_that_is_edited_and_reloaded_is_shown_as_it_is_now(run):
    source = "from torch import nn\nimport torch\n" + textwrap.dedent(NET)
    run("%%writefile net.py\n" + source.format("pass"))
    run("import importlib, net\nfrom net import *")
    assert run(TRAIN).quiet
    run("%%writefile net.py\n" + source.format("hidden += 1"))
    run("importlib.reload(net)\nfrom net import *")
    assert "--> net.py:12\n12 |         hidden += 1" in run(TRAIN).finding


def test_the_report_outlasts_off_and_can_be_saved(run, tmp_path):
    run(MODEL)
    cell = run(UNCLEARED)
    assert run("%gradsan off").quiet
    assert run(UNCLEARED).quiet
    assert run("%gradsan on --record all").quiet
    run("loss = model(x)")
    run("loss.backward()")
    assert " 1 error, 1 warning" in run("%gradsan report").finding
    path = tmp_path / "my report.json"
    assert run(f"%gradsan report {path}").quiet
    crash, warning = json.loads(path.read_bytes())["findings"]
    assert (crash["rule"], warning["cause"]["cell"]) == ("non-scalar-loss", cell.number)


def test_cells_from_before_it_was_on_have_their_numbers(run):
    run("%gradsan off")
    net = run(NET.format("hidden *= 2"))
    run("%gradsan on")
    assert f"--> fit.ipynb:cell {net.number}:9" in run(TRAIN).finding


@pytest.mark.parametrize(
    ("line", "said"),
    [("", "write %gradsan on"), ("on --record al", "did you mean 'all'"), ("report a.b", ".html")],
)
def test_a_wrong_command_is_refused_and_watching_goes_on(run, line, said):
    assert said in run(f"%gradsan {line}").printed
    run(MODEL)
    assert "uncleared-grad" in run(UNCLEARED).finding


def test_the_manuals_example(run):
    page = (ROOT / "docs" / "notebooks.md").read_text(encoding="utf-8")
    *_, forward, backward = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert run(forward).quiet and run(backward).quiet
    finding = run(backward).finding
    assert finding.splitlines()[0] in page


def test_the_terminal(tmp_path):
    cells = ["%load_ext gradsan", "import torch", "w = torch.ones(2, requires_grad=True)"]
    cells += ["loss = w.exp().sum()", "loss.backward()", "loss.backward()"]
    result = python(
        *["-m", "IPython", "--simple-prompt", "--no-banner"],
        cwd=tmp_path,
        env={"IPYTHONDIR": str(tmp_path), "JPY_SESSION_NAME": ""},
        stdin="\n".join(cells) + "\n",
    )
    assert "error[stale-graph]: you ran this cell twice" in result.stdout
    assert "notebook:cell 5:1" in result.stdout
