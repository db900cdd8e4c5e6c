"""The manual's commands and examples run, and its links lead somewhere."""

import re
import shlex
import shutil

import harness
import pytest

README = harness.ROOT / "README.md"
RUN = harness.ROOT / "docs" / "run.md"
PAGES = [README, *sorted((harness.ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [line.partition("#")[0].strip() for line in lines if line.startswith("gradsan ")]


def test_readme_shows_what_the_demo_prints():
    result = harness.gradsan("run", "examples/reused_buffer/broken.py", cwd=harness.ROOT)
    assert blocks(README, "text")[0] in result.stderr


@pytest.mark.slow
def test_readme_shows_what_run_and_why_print(tmp_path):
    (tmp_path / "train.py").write_text(blocks(RUN.with_name("why.md"), "python")[0])
    for session in blocks(README, "console")[0].split("$ gradsan ")[1:]:
        command, _, shown = session.partition("\n")
        result = harness.gradsan(*command.split(), cwd=tmp_path)
        assert all(part in result.stdout + result.stderr for part in shown.split("...\n"))


@pytest.mark.parametrize("command", commands(README) + commands(RUN))
def test_command_runs(command, tmp_path):
    shutil.copy(harness.CASES / "correct/manual-sgd/ok.py", tmp_path / "train.py")
    words = shlex.split(command)[1:]
    words = [harness.ROOT / word if word.startswith("examples/") else word for word in words]
    result = harness.gradsan(*words, cwd=tmp_path)
    assert (result.returncode, bool(result.stdout + result.stderr)) == (0, True), result.stderr


def test_watch_example_and_settings(tmp_path):
    (tmp_path / "example.py").write_text(blocks(RUN, "python")[0])
    (tmp_path / "pyproject.toml").write_text(blocks(RUN, "toml")[0])
    result = harness.plain("example.py", cwd=tmp_path)
    assert (result.returncode, result.stderr.count("warning[")) == (0, 1), result.stderr


def test_every_option_of_run_is_described(tmp_path):
    options = set(re.findall(r"--[a-z-]+", harness.gradsan("run", "--help", cwd=tmp_path).stdout))
    assert options - {"--help"} == set(re.findall(r"\| `(--[a-z-]+)", RUN.read_text("utf-8")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    assert page is README or f"docs/{page.name}" in README.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
