"""Beside debuggers, coverage, profilers and worker processes."""

import json

import harness
import pytest
from judging import both_ways

pytestmark = pytest.mark.slow

CRASH = """\
import torch
y = torch.ones(3, requires_grad=True).tanh()
y += 1
y.sum().backward()
"""


def cause(tmp_path):
    return json.loads((tmp_path / "found.json").read_bytes())["findings"][0]["cause"]["line"]


def test_under_coverage(tmp_path):
    (tmp_path / "train.py").write_text(CRASH)
    command = ("-m", "gradsan", "run", "--report", "found.json", "train.py")
    harness.python("-m", "coverage", "run", "--include=train.py", *command, cwd=tmp_path)
    assert cause(tmp_path) == 3
    assert "100%" in harness.python("-m", "coverage", "report", cwd=tmp_path).stdout


def test_breakpoint_in_the_program(tmp_path):
    (tmp_path / "train.py").write_text(CRASH.replace("y += 1", "breakpoint()\ny += 1"))
    command = ("-m", "gradsan", "run", "--report", "found.json", "train.py")
    result = harness.python(*command, cwd=tmp_path, stdin="until 5\np y.tolist()[0] > 1\nc\n")
    assert "(Pdb) True" in result.stdout
    assert cause(tmp_path) == 4


def test_under_pdb(tmp_path):
    (tmp_path / "train.py").write_text(CRASH)
    command = ("-m", "pdb", "-m", "gradsan", "run", "--report", "found.json", "train.py")
    harness.python(*command, cwd=tmp_path, stdin="c\nq\n")
    assert cause(tmp_path) == 3


def test_profiler_keeps_its_slot(tmp_path):
    source = """
        import cProfile, pstats, torch
        def work():
            for _ in range(40_000):
                torch.ones(1)
            return len(())
        profile = cProfile.Profile()
        profile.runcall(work)
        print(any("len" in name for *_, name in pstats.Stats(profile).stats))
    """
    assert harness.watched(tmp_path, source).stdout == "True\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_data_loader_workers(method, tmp_path):
    source = f"""
        import torch
        class Squares(torch.utils.data.Dataset):
            def __len__(self):
                return 40
            def __getitem__(self, index):
                return torch.rand(2) * index
        if __name__ == "__main__":
            torch.manual_seed(0)
            w = torch.ones(2, requires_grad=True)
            loader = torch.utils.data.DataLoader(Squares(), 4, num_workers=1, multiprocessing_context="{method}")
            for batch in loader:
                (w * batch).sum().backward()
                with torch.no_grad():
                    w -= 0.01 * w.grad
            print(w.tolist())
    """
    result = harness.watched(tmp_path, source)
    assert [finding["rule"] for finding in result.findings] == ["uncleared-grad"]
    assert result.stderr.count("gradsan:") == 1
    assert result.stdout == harness.python("train.py", cwd=tmp_path).stdout


def test_compiled_step_with_backward_and_optimizer_compiles_as_often(tmp_path):
    source = """
import torch
torch.manual_seed(0)
graphs = []
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
@torch.compile(backend=lambda graph, inputs: graphs.append(graph) or graph.forward)
def step(x):
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()
for _ in range(150):
    step(torch.randn(2, 4))
print(len(graphs))
"""
    (tmp_path / "train.py").write_text(source)
    result = harness.watched(tmp_path)
    assert (result.stdout, result.findings) == (harness.plain("train.py", cwd=tmp_path).stdout, [])


def test_scripted_transformer_and_checkpoint_bytes(tmp_path):
    source = """
import hashlib, io, torch
torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
layer(torch.randn(2, 3, 8)).sum().backward()
print(torch.jit.script(layer.eval())(torch.ones(2, 3, 8)).sum().item())
file = io.BytesIO()
torch.save(list(layer.parameters()), file, _use_new_zipfile_serialization=True)
print(b"gradsan" in file.getvalue(), len(file.getvalue()))
"""
    plain, watched = both_ways(tmp_path, source)
    assert (watched.returncode, watched.stdout) == (0, plain.stdout), watched.stderr
