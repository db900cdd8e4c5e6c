"""A trial sees its own writes, leaves the user's files alone, and does not run for ever."""

import os
import sys
import textwrap

import harness
import pytest

pytestmark = pytest.mark.slow

UNENFORCED = {"GRADSAN_CONFINEMENT": "diversion"}
TRAIN = """
    for step in range({steps}):
        net(batch()).square().mean().backward()
        opt.step()
"""

# Each part checks that the program sees what it would see without the diversion.
WRITES = {
    "open": """
        open("log.txt", "a").write("new")
        assert open("log.txt").read() == "oldnew"
        with open("new.txt", "x") as file:
            assert file.name == "new.txt"
        Path("log.txt").write_text("newer")
        assert os.path.getsize("log.txt") == 5
        os.close(os.open("runs/best.pt", os.O_WRONLY | os.O_TRUNC))
        logging.basicConfig(filename="runs/log", filemode="w", force=True)
        logging.error("logged")
        assert "logged" in Path("runs/log").read_text()
        with tarfile.open("runs/best.pt", "w") as archive:
            archive.add("log.txt")
        assert sorted(os.listdir("runs")) == ["best.pt", "log"]
    """,
    "torch": """
        torch.save({"step": 3}, "runs/best.pt")
        assert torch.load(Path("runs/best.pt"), mmap=True) == {"step": 3}
        torch.serialization.save(obj=1, f=Path("log.txt"))
        torch.jit.trace(net, batch()).save("runs/best.pt")
        assert torch.jit.load("runs/best.pt")(batch()).shape == (6, 1)
        numpy.save("runs/array", numpy.ones(2))
        assert numpy.load("runs/array.npy").sum() == 2
    """,
    "renames": """
        os.rename("runs/best.pt", "runs/previous.pt")
        assert not os.path.exists("runs/best.pt")
        assert [path.name for path in Path("runs").glob("*.pt")] == ["previous.pt"]
        for folder in (None, "runs"):
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
                file.write(b"new")
            shutil.move(file.name, "runs/best.pt")
            assert Path("runs/best.pt").read_text() == "new"
        Path("runs/best.pt").replace("log.txt")
        shutil.copy2("runs/previous.pt", "runs/copy.pt")
        assert Path("runs/copy.pt").read_text() == "old"
        os.remove("log.txt")
        assert sorted(os.listdir()) == ["runs", "train.py"]
    """,
    "folders": """
        os.makedirs("out/draft/inner")
        Path("out/draft/inner/a").write_text("a")
        os.rename("out/draft", "out/final")
        assert glob.glob("out/*/*/*") == [os.path.join("out", "final", "inner", "a")]
        shutil.rmtree("runs")
        assert not os.path.exists("runs")
        shutil.rmtree("runs", ignore_errors=True)
        shutil.copytree("out/final", "runs")
        assert os.listdir("runs") == ["inner"]
        os.chdir("out")
        Path("../log.txt").unlink()
    """,
    "subprocess": """
        subprocess.run([sys.executable, "-c", "open('log.txt', 'w').write('child')"], check=True)
        assert open("log.txt").read() == "child"
    """,
    "links": """
        os.symlink("best.pt", "runs/last.pt")
        assert Path("runs/last.pt").read_text() == "old"
        Path("runs/last.pt").write_text("new")
        assert Path("runs/best.pt").read_text() == "new"
        os.remove("runs/last.pt")
        assert os.listdir("runs") == ["best.pt"]
    """,
    "safetensors": """
        from safetensors.torch import load_file, save_file
        save_file({"a": torch.ones(2)}, "runs/best.pt")
        assert load_file("runs/best.pt")["a"].sum() == 2
    """,
}
IMPORTS = """
    import glob, logging, os, shutil, subprocess, sys, tarfile, tempfile
    from pathlib import Path
    import numpy
"""


def with_files(project, *parts):
    (project.folder / "runs").mkdir()
    for name in ("log.txt", "runs/best.pt"):
        (project.folder / name).write_text("old")
    project.write("".join(map(textwrap.dedent, [IMPORTS, *parts])))
    return project.files()


@pytest.mark.parametrize("way", WRITES)
def test_writes_are_diverted(project, way):
    if way == "safetensors":
        pytest.importorskip("safetensors")
    if way == "links" and os.name == "nt":
        pytest.skip("making a link takes a privilege")
    before = with_files(project, TRAIN.format(steps=8), WRITES[way])
    result = harness.gradsan("fix", "train.py", cwd=project.folder, env=UNENFORCED)
    assert "the patch repairs 1 finding" in result.stdout, result.stdout + result.stderr
    assert project.files() == before


def test_an_exported_program_is_diverted(project):
    export = """
        torch.export.save(torch.export.export(nn.Identity(), (batch(),)), "runs/best.pt")
        assert os.path.getsize("runs/best.pt") > 100
    """
    before = with_files(project, export)  # With no bug, so that this slow trial is the only one.
    result = harness.gradsan("fix", "train.py", cwd=project.folder, env=UNENFORCED)
    assert (result.returncode, project.files()) == (0, before), result.stderr


def test_an_endless_program_is_stopped_well_past_its_bug(project):
    project.write(TRAIN.format(steps=10**12))
    result = project.fix("--write", "--time-limit", "6")
    assert "after:  no findings; it was stopped after" in result.stdout
    assert "opt.zero_grad()" in project.script.read_text()


def test_a_trial_that_does_not_get_past_the_bug_in_time_proves_nothing(project):
    original = project.write("""
        import time
        for step in range(100):
            out = net(batch()).sigmoid()
            out += 1
            opt.zero_grad()
            out.mean().backward()
            time.sleep(0.15)
    """)
    result = project.fix("--write", "--time-limit", "2")
    assert "within the time limit" in result.stdout or "overran the limit" in result.stdout
    assert (result.returncode, project.script.read_bytes()) == (1, original)


def test_a_trial_that_runs_out_of_time_as_it_starts_to_train_gives_no_all_clear(project):
    # Its clock jumps past the limit, so that the test waits for nothing.
    jump = "    import time\n    time.monotonic = lambda now=time.monotonic: now() + 1000"
    project.write(jump + TRAIN.format(steps=30))
    result = project.fix()
    assert "no verdict on train.py: it ran out of time after 1 step" in result.stderr
    assert (result.returncode, result.stdout) == (2, "")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_program_that_hangs_is_killed_with_its_children(project, tmp_path_factory):
    note = tmp_path_factory.mktemp("notes") / "child"
    project.script.write_text(
        "import os, time\n"
        "if not os.fork():\n"
        f"    os.system(f'echo {{os.getpid()}} > {note}')\n"
        "time.sleep(600)\n"
    )
    words = "fix", "--time-limit", "1.5", "train.py"
    result = harness.gradsan(*words, cwd=project.folder, env=UNENFORCED)
    assert "no verdict on train.py: it overran the limit of 1.5 s" in result.stderr
    assert result.returncode == 2
    try:
        with open(f"/proc/{note.read_text().strip()}/stat") as status:
            assert status.read().rpartition(")")[2].split()[0] in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        assert note.exists()


def test_trials_in_new_interpreters_as_on_windows_and_macos(project, tmp_path_factory):
    before = with_files(project, TRAIN.format(steps=8), WRITES["open"], WRITES["torch"])
    code = """if True:
        from gradsan.drivers.trial.runner import Runner
        from gradsan.source.files import Source, read
        Runner._fork = Runner._spawn
        patched = read("train.py").data.replace(b"opt.step()", b"opt.step(); opt.zero_grad()")
        outcome = Runner("train.py", [], 200).run([Source("train.py", patched)])
        trained = len(outcome.training.optimizers)
        print(outcome.ending, outcome.findings, len(outcome.losses), trained, outcome.error)
    """
    script = tmp_path_factory.mktemp("outside") / "start.py"
    script.write_text(code)
    result = harness.plain(script, cwd=project.folder, env=UNENFORCED)
    assert result.stdout.split() == ["finished", "()", "8", "4"], result.stderr
    assert project.files() == before
