"""The manual's commands and examples run, and its links lead somewhere."""

import re
import shlex
import shutil

import harness
import pytest

from gradsan.rules import RULES, recipes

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


def wording(text):
    """Without the numbers, which vary, and the spacing that depends on them."""
    return " ".join(re.sub(r"\d[\d.e+-]*", "0", text).split())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run.md", "fix.md", "reports.md"])
def test_page_shows_what_its_command_prints(name, tmp_path):
    shutil.copytree(harness.ROOT / "examples", tmp_path / "examples")
    shutil.copy(tmp_path / "examples/reused_buffer/broken.py", tmp_path)
    program = blocks(RUN.with_name("why.md"), "python")[0]
    (tmp_path / "train.py").write_text(program.replace("10_000", "1_000"))
    command, _, shown = blocks(RUN.with_name(name), "console")[0].partition("\n")
    result = harness.gradsan(*command.split()[2:], cwd=tmp_path)
    for part in re.split(r"(?m)^\.\.\.\n", shown):
        assert wording(part) in wording(result.stdout + result.stderr)


def test_every_rule_with_an_edit_is_listed():
    edits = re.findall(r"^- \*\*(.*?)\*\*", RUN.with_name("fix.md").read_text("utf-8"), re.M)
    assert set(re.findall(r"[a-z-]+", " ".join(edits))) == set(filter(recipes, RULES))


@pytest.mark.parametrize("command", commands(README))
def test_command_runs(command, tmp_path):
    shutil.copy(harness.CASES / "correct/manual-sgd/ok.py", tmp_path / "train.py")
    result = harness.gradsan(*shlex.split(command)[1:], cwd=tmp_path)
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
