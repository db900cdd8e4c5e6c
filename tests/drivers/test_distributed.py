"""Jobs of several processes, on gloo over the loopback interface."""

import json
import re
import socket
import sys
from importlib import metadata

import pytest
from harness import gradsan, plain, ranks, watched
from planting import causes, copy_programs, plant

pytestmark = pytest.mark.slow

TORCH = tuple(map(int, metadata.version("torch").split(".")[:2]))
WATCH = ["-m", "gradsan", "run", "--report", "found.json"]
KEPT = "append(loss.item())", "append(loss)"
WRITTEN = "hidden = hidden * 2", "hidden *= 2"
SCALE = "self.scale(hidden).sigmoid()"
FSDP = pytest.param(
    "fsdp", marks=pytest.mark.skipif(TORCH < (2, 8), reason="FSDP2 needs a GPU in this torch")
)
ranked = pytest.mark.skipif(sys.platform == "win32", reason="gloo needs a named loopback interface")


def needs(package):
    installed = any(metadata.distributions(name=package))
    return pytest.mark.skipif(not installed, reason=f"{package} is not installed")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return str(free.getsockname()[1])


@pytest.fixture
def job(tmp_path, monkeypatch):
    copy_programs(tmp_path, "distributed", "frameworks")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    return tmp_path


@pytest.fixture
def torchrun(job, port):
    """The launcher is a fork, to save its import of torch. The ranks are new interpreters."""
    (job / "launch.py").write_text("from torch.distributed.run import main\nmain()\n")
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return lambda *command: plain("launch.py", *options, *command, cwd=job)


@pytest.fixture
def forked(job, port):
    """Ranks with no launcher, for what does not depend on one."""
    return lambda *command: ranks(*command, cwd=job, port=port)


def reports(folder):
    return {path.name: json.loads(path.read_bytes()) for path in sorted(folder.glob("found*"))}


def merged(folder):
    assert gradsan("report", *reports(folder), "-o", "all.json", cwd=folder).returncode == 0
    return json.loads((folder / "all.json").read_bytes())["findings"]


def printed(result):
    return re.findall(r"^(?:error|warning|note)\[(.*?)\]", result.stderr, re.MULTILINE)


@ranked
@pytest.mark.parametrize("strategy", ["ddp", FSDP])
def test_a_clean_job_has_the_same_losses_and_no_more_collective_calls(job, forked, strategy):
    result = forked(*WATCH, "parallel.py", strategy)
    assert result.returncode == 0, result.stderr
    lines = sorted(result.stdout.splitlines())
    assert len(lines) == 2
    assert lines == sorted(forked("parallel.py", strategy).stdout.splitlines())
    assert {name: (r["ranks"], r["steps"], r["findings"]) for name, r in reports(job).items()} == {
        "found.rank0.json": ([0], 60, []),
        "found.rank1.json": ([1], 60, []),
    }
    assert result.stderr.count("gradsan") == 1
    # The heads have one row, so under FSDP the second rank holds nothing of them.
    unknown = [p for p in reports(job)["found.rank1.json"]["parameters"] if p["state"] == "unknown"]
    assert len(unknown) == (4 if strategy == "fsdp" else 0)
    assert gradsan("report", *reports(job), "-o", "all.json", cwd=job).returncode == 0
    states = {
        p["name"]: p["state"] for p in json.loads((job / "all.json").read_bytes())["parameters"]
    }
    assert states.pop("model.body.0.bias") in ("trained", "not-updated")  # BatchNorm cancels it.
    assert (len(states), set(states.values())) == (7, {"trained"})
    assert "not observed" not in result.stderr


@ranked
@pytest.mark.parametrize("strategy", ["flat", FSDP])
def test_a_cut_before_sharded_parameters_has_its_line(job, forked, strategy):
    place = plant(job / "parallel.py", "hidden * 2", "hidden.data * 2")
    result = forked(*WATCH, "parallel.py", strategy)
    assert causes(merged(job)) == [("cut-gradient", *place)], result.stderr


@ranked
@pytest.mark.parametrize("strategy", ["ddp", FSDP])
def test_a_bug_of_every_rank_is_printed_once_and_merged(job, torchrun, forked, strategy):
    place = plant(job / "parallel.py", *KEPT)
    launch = torchrun if strategy == "ddp" else forked
    assert printed(launch(*WATCH, "parallel.py", strategy)) == ["graph-leak"]
    found = merged(job)
    assert causes(found) == [("graph-leak", *place)]
    assert found[0]["ranks"] == [0, 1]


@ranked
def test_the_older_launcher_gives_the_script_its_local_rank(job, port):
    (job / "launch.py").write_text("from torch.distributed.launch import main\nmain()\n")
    (job / "show.py").write_text("import sys\nsys.stdout.write(f'{sys.argv[1:]}\\n')\n")
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    result = plain("launch.py", *options, *WATCH, "show.py", "--rate", "3", cwd=job)
    assert sorted(result.stdout.splitlines()) == [
        str([f"--local-rank={rank}", "--rate", "3"]) for rank in (0, 1)
    ], result.stderr
    assert list(reports(job)) == ["found.rank0.json", "found.rank1.json"]


@pytest.mark.parametrize("program", [["show.py"], ["-m", "show"]], ids=" ".join)
def test_local_rank_in_its_earlier_spelling(tmp_path, program):
    (tmp_path / "show.py").write_text("import sys\nprint(*sys.argv[1:])\n")
    result = gradsan("--local_rank=1", "run", "--health", *program, "fast", cwd=tmp_path)
    assert result.stdout == "--local_rank=1 fast\n", result.stderr


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ("PROCID=0", "found.json"),
        ("PROCID=0 STEP_ID=0 STEP_NUM_TASKS=1", "found.json"),
        ("PROCID=0 STEP_ID=0 STEP_NUM_TASKS=4", "found.rank0.json"),
        ("PROCID=0 STEP_ID=0", "found.rank0.json"),
        ("PROCID=2 STEP_ID=0 STEP_NUM_TASKS=4", "found.rank2.json"),
    ],
    ids=["batch script", "step of one", "first task", "first task of no count", "third task"],
)
def test_under_slurm_only_one_of_several_tasks_has_a_rank(tmp_path, variables, name):
    pairs = (f"SLURM_{each}".split("=") for each in f"JOB_ID=7 NTASKS=4 {variables}".split())
    assert watched(tmp_path, "", env=dict(pairs)).returncode == 0
    assert list(reports(tmp_path)) == [name]


@ranked
@pytest.mark.parametrize("strategy", [FSDP])
def test_freed_shards_are_not_read_when_the_loss_is_nan(job, forked, strategy):
    plant(job / "parallel.py", "hidden * 2", "(hidden * 0).sqrt()")
    result = forked(*WATCH, "parallel.py", strategy)
    assert (result.returncode, result.stdout.count("loss nan")) == (0, 2), result.stderr


@ranked
def test_a_bug_of_one_rank_is_printed_again_by_the_next_job(job, forked, monkeypatch):
    """Under torchrun, two jobs may have the same id and port."""
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    place = plant(job / "parallel.py", KEPT[0], "append(loss if dist.get_rank() else None)")
    for _ in range(2):
        result = forked(*WATCH, "parallel.py", "ddp")
        assert printed(result) == ["graph-leak"]
        assert re.search(r"gradsan on rank 0: \d+ steps, no findings", result.stderr)
    found = merged(job)
    assert (causes(found), found[0]["ranks"]) == ([("graph-leak", *place)], [1])


@ranked
@pytest.mark.parametrize(
    ("wrong", "kind", "advice"),
    [
        (f"{SCALE}.detach()", "detach", "remove `.detach()`"),
        (f"({SCALE}, 1)[1]", "dropped", "use them in the loss"),
        (f"{SCALE} if step != 2 else 1", "skipped", "find_unused_parameters=True"),
        (f"{SCALE} if step != 55 else 1", "skipped", "find_unused_parameters=True"),
    ],
    ids=["cut", "dropped", "skipped", "skipped while asleep"],
)
def test_ddps_wait_for_a_gradient_is_explained(job, forked, monkeypatch, wrong, kind, advice):
    monkeypatch.setenv("GRADSAN_WARM_UP", "0")
    place = plant(job / "parallel.py", SCALE, wrong)
    result = forked(*WATCH, "parallel.py", "ddp")
    assert result.returncode == 1 and "Expected to have finished reduction" in result.stderr
    assert printed(result) == ["unused-parameter"]
    (finding,) = found = merged(job)
    assert causes(found) == [("unused-parameter", *place)]
    assert finding["names"] == ["model.module.scale.weight", "model.module.scale.bias"]
    assert finding["kind"] == kind and advice in finding["help"][0]


@ranked
def test_two_forwards_fail_only_of_the_buffer_broadcast(job, forked):
    """Later versions of torch let the broadcast pass."""
    forward = "model(torch.randn(16, 8), step)"
    plant(job / "parallel.py", forward, f"{forward} + {forward}")
    result = forked(*WATCH, "parallel.py", "ddp")
    if "modified by an inplace operation" in result.stderr:
        (finding,) = found = merged(job)
        assert "`model.module.body.1.running_" in finding["message"]
        assert "`broadcast_buffers=False`" in finding["help"][0]
        place = plant(
            job / "parallel.py", "Parallel(model)", "Parallel(model, broadcast_buffers=False)"
        )
        assert causes(found) == [("overwritten-value", *place)]
        result = forked(*WATCH, "parallel.py", "ddp")
    assert (result.returncode, merged(job)) == (0, []), result.stderr


@ranked
@pytest.mark.parametrize(
    ("method", "rule", "change"),
    [("spawn", "overwritten-value", WRITTEN), ("fork", "graph-leak", KEPT)],
)
def test_ranks_that_the_program_starts_are_watched(job, method, rule, change):
    place = plant(job / "parallel.py", *change)
    result = gradsan(*WATCH[2:], "--fail-on=warning", "spawning.py", method, cwd=job)
    assert (result.returncode, printed(result)) == (1, [rule]), result.stderr
    assert list(reports(job)) == ["found.json", "found.rank0.json", "found.rank1.json"]
    assert causes(reports(job)["found.json"]["findings"]) == [(rule, *place)]
    assert not list((job / "temporary").glob("gradsan*"))


@ranked
@needs("lightning")
@pytest.mark.parametrize(
    "strategy", ["ddp", pytest.param("ddp_spawn", marks=pytest.mark.exhaustive)]
)
def test_lightnings_launchers(job, frameworks, port, strategy):
    place = plant(job / "tagger.py", *KEPT)
    command = *WATCH[2:], "with_lightning.py", strategy, 2
    result = gradsan(*command, cwd=job, env={"MASTER_PORT": port})
    assert (result.returncode, printed(result)) == (0, ["graph-leak"]), result.stderr
    assert ("found.json" in reports(job)) == (strategy == "ddp_spawn")
    found = merged(job)
    assert (causes(found), found[0]["ranks"]) == ([("graph-leak", *place)], [0, 1])


@ranked
@needs("accelerate")
def test_install_under_accelerate_launch(job, frameworks, port):
    place = plant(job / "tagger.py", *KEPT)
    install = "import gradsan\ngradsan.install(report='found.json')\nimport torch\n"
    plant(job / "with_accelerate.py", "import torch\n", install)
    (job / "launch.py").write_text("from accelerate.commands.launch import main\nmain()\n")
    launcher = ["launch.py", "--multi_gpu", "--num_processes=2"]
    address = ["--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    result = plain(*launcher, *address, "with_accelerate.py", cwd=job, env={"HF_HOME": str(job)})
    assert (result.returncode, printed(result)) == (0, ["graph-leak"]), result.stderr
    found = merged(job)
    assert (causes(found), found[0]["ranks"]) == ([("graph-leak", *place)], [0, 1])


def test_a_write_out_of_sight_still_names_the_tensor(tmp_path):
    """As a collective call does, this writes without a call that the recorder could see."""
    source = """
        import torch

        weight, mask, other = torch.ones(3, requires_grad=True), torch.ones(3), torch.ones(3)
        loss = (weight * mask + other).sum()
        torch.autograd.graph.increment_version([mask, other])
        loss.backward()
    """
    (finding,) = watched(tmp_path, source).findings
    assert finding["message"] == "`mask` was changed in place after `mul` saved it"
    assert finding["cause"]["line"] == 5


TRAIN = """
    import torch

    def train(trial=0):
        weight = torch.ones(3, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.1)
        for _ in range(8):
            weight.square().sum().backward()
            optimizer.step()
"""


def test_pid_keeps_the_jobs_of_a_sweep_apart(tmp_path):
    watched(tmp_path, TRAIN + "    import os; train(); print(os.getpid())")
    runs = [gradsan("run", "--report=found-{pid}.json", "train.py", cwd=tmp_path) for _ in "ab"]
    for result in runs:
        assert printed(result) == ["uncleared-grad"]
        assert reports(tmp_path)[f"found-{result.stdout.strip()}.json"]["findings"]


def test_the_workers_of_a_pool_report_through_their_parent(tmp_path):
    main = """
    if __name__ == "__main__":
        with torch.multiprocessing.get_context("spawn").Pool(2) as pool:
            pool.map(train, range(4))
    """
    result = watched(tmp_path, TRAIN + main)
    assert printed(result) == [f["rule"] for f in result.findings] == ["uncleared-grad"]
    assert list(reports(tmp_path)) == ["found.json"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_ranks_helper_does_not_write_over_its_report(tmp_path):
    main = """
    import os
    train()
    helper = torch.multiprocessing.get_context("fork").Process(
        target=lambda: torch.ones(1, requires_grad=True).backward()
    )
    helper.start()
    helper.join()
    os._exit(0)
    """
    watched(tmp_path, TRAIN + main, env={"SLURM_PROCID": "3", "SLURM_NTASKS": "4"})
    (finding,) = reports(tmp_path)["found.rank3.json"]["findings"]
    assert (finding["rule"], finding["ranks"]) == ("uncleared-grad", [3])


def test_a_launcher_under_gradsan_does_not_pass_for_a_clean_run(tmp_path):
    result = watched(tmp_path, "import subprocess, sys; subprocess.run([sys.executable, '-V'])")
    assert result.stdout == plain("train.py", cwd=tmp_path).stdout
    assert "not observed: the Python programs that this one started" in result.stderr
