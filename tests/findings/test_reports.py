"""Saved reports, merging, settings, the terminal's layout and `gradsan report`."""

import dataclasses
import io
import json
import os
import re

import harness
import pytest

from gradsan.cli import main
from gradsan.drivers.catalogue import load_settings
from gradsan.errors import GradsanError
from gradsan.findings import model
from gradsan.findings.model import DeviceMemory, Finding, Fix, Location, Memory, Report
from gradsan.findings.report import load, merge, to_json
from gradsan.findings.settings import Settings, comment_suppresses
from gradsan.output import terminal
from gradsan.output.html import to_html
from gradsan.output.saving import require_writable, save

# A report as version 1 was released. Never edit it: reports like it are on users' disks.
STORED = harness.ROOT / "tests" / "data" / "report-v1.json"


def finding(rule="stale-graph", severity="error", path="train.py", line=3, source="", **fields):
    return Finding(rule, severity, "a message", Location(path, line, source=source), **fields)


def values(data, path=()):
    """Every value in a JSON document, with the keys that lead to it."""
    yield path, data
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from values(value, (*path, key))


def stored_with(path, value):
    data = parent = json.loads(STORED.read_bytes())
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return json.dumps(data)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(["report", *map(str, arguments)])
        return harness.Result(status, *capsys.readouterr())

    return run


def test_version_1_loads_and_loses_nothing():
    saved_again = dict(values(json.loads(to_json(load(STORED)))))
    for path, value in values(json.loads(STORED.read_bytes())):
        assert isinstance(value, dict | list) or saved_again[path] == value


def test_only_the_contract_keys_are_needed_and_unknown_ones_are_passed_over(tmp_path):
    cause = {"path": "a.py", "line": 1, "role": "new-role", "new": [1]}
    found = {"rule": "new-rule", "severity": "note", "message": "m", "cause": cause, "kind": "new"}
    (tmp_path / "r.json").write_text(json.dumps({"version": 1, "findings": [found], "new": {}}))
    expected = Finding("new-rule", "note", "m", Location("a.py", 1, role="new-role"), kind="new")
    assert load(tmp_path / "r.json") == Report((expected,))


def test_docs_describe_every_field():
    docs = (harness.ROOT / "docs" / "reports.md").read_text(encoding="utf-8")
    for kind in filter(dataclasses.is_dataclass, vars(model).values()):
        if kind is model.Answer:  # It is not saved.
            continue
        section = re.search(rf"^### {kind.__name__}\n(.*?)(^#|\Z)", docs, re.M | re.S)[1]
        assert [f.name for f in dataclasses.fields(kind) if f"`{f.name}`" not in section] == []


@pytest.mark.parametrize(
    ("content", "said"),
    [
        pytest.param(b"", "is damaged, or is not a JSON report", id="empty"),
        pytest.param(STORED.read_bytes()[:500], "is damaged", id="cut short"),
        pytest.param(b"\x80\x02PK", "is damaged", id="binary"),
        pytest.param(b"[" * 100_000, "is damaged", id="deep"),
        (b"[]", "is not a gradsan report"),
        (b'{"version": "2.1.0", "runs": []}', "is not a gradsan report"),
        (b'{"version": true, "findings": []}', "is not a gradsan report"),
        (b'{"version": 2, "findings": 0}', "format version 2, and this gradsan reads up to 1"),
        (b'{"version": 2}', "upgrade gradsan"),
        (b'{"version": 1, "findings": [{}]}', 'report.findings[0] has no "rule"'),
        (b'{"version": 1, "findings": [], "steps": "9"}', 'report.steps cannot be "9"'),
    ],
)
def test_bad_file_gets_one_line_and_leaves_the_output_alone(command, tmp_path, content, said):
    (tmp_path / "bad.json").write_bytes(content)
    (tmp_path / "out.html").write_text("old")
    result = command(STORED, "bad.json", "-o", "out.html")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("gradsan: bad.json ")
    assert said in result.stderr
    assert result.stderr.count("\n") == 1
    assert (tmp_path / "out.html").read_text() == "old"


def test_missing_file_is_named(command):
    result = command("none.json")
    assert result.returncode == 2
    assert "cannot read none.json" in result.stderr


@pytest.mark.parametrize(
    "value", [None, -7, 0, 2**63, 10**400, 1.5, "", [], {}], ids=lambda v: repr(v)[:8]
)
def test_any_changed_value_is_refused_or_rendered(tmp_path, value):
    paths = [path for path, _ in values(json.loads(STORED.read_bytes())) if path]
    refused = 0
    for path in (path for path in paths if not any(isinstance(k, int) and k for k in path)):
        (tmp_path / "r.json").write_text(stored_with(path, value))
        try:
            report = merge([load(tmp_path / "r.json")])
        except GradsanError:
            refused += 1
        else:
            assert "gradsan" in terminal.render_report(report)
            assert "</html>" in to_html(report)
    assert refused


def test_merge_keeps_one_finding_a_cause_with_all_its_ranks():
    note, crash = finding("slice-fill", "note", ranks=(0,)), finding(ranks=(2,), crash=True)
    elsewhere = finding(line=4, ranks=(0,))
    small, large = Memory(10, 1, ()), Memory(20, 2, ())
    first = Report((elsewhere, finding(ranks=(0,)), note), "a.py", 5, 5, ("x",), large, (0,))
    second = Report((crash,), "a.py", 9, 3, ("x", "y"), small, (2,))
    both = dataclasses.replace(crash, ranks=(0, 2))
    merged = merge([first, second])
    assert merged == Report((both, elsewhere, note), "a.py", 9, 3, ("x", "y"), large, (0, 2))
    assert merge([merged, first, second]) == merged


def test_merge_keeps_each_device_when_it_ran_out_or_else_at_its_fullest(command, tmp_path):
    moments = [("after-update", 9), ("after-update", 7), ("out-of-memory", 5), ("forward", 8)]
    for rank, (moment, count) in enumerate(moments):
        kinds = {"weights": count, "a new kind\x1b": 1}
        device = DeviceMemory(f"cuda:{rank % 2}", 3, moment, kinds, rank=rank)
        report = Report(memory=Memory(rank, 1, (), (), (device,)), ranks=(rank,))
        (tmp_path / f"{rank}.json").write_text(to_json(report))
    shown = command(*(f"{rank}.json" for rank in range(4))).stdout
    assert [line for line in shown.splitlines() if line.startswith("cuda")] == [
        "cuda:1 of rank 3 held 9 B at its fullest, after step 3",
        "cuda:0 of rank 2 held 6 B when memory ran out, after step 3",
    ]
    assert "a new kind\\x1b" in shown


def test_merge_tells_notebook_cells_apart():
    cells = [Finding("lost-leaf", "error", "m", Location("n.ipynb", 1, cell=c)) for c in (1, 2)]
    assert merge([Report((cell,)) for cell in cells]).findings == tuple(cells)


def test_command_merges_into_one_of_its_inputs(command, tmp_path):
    for rank in (0, 1, 2, 5):
        save(Report((finding(ranks=(rank,)),), ranks=(rank,)), tmp_path / f"{rank}.json")
    assert command("0.json", "1.json", "2.json", "5.json", "-o", "0.json").returncode == 0
    assert command("0.json").stdout.startswith("error[stale-graph]: a message (rank 0-2, 5)\n")


def test_command_converts_without_torch(tmp_path):
    for name, start in (("r.HTML", "<!doctype html>"), ("r.sarif", "{")):
        arguments = ("-X", "importtime", "-m", "gradsan", "report", STORED, "-o", name)
        result = harness.python(*arguments, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        assert not re.search(r"\| +torch\b", result.stderr)
        assert (tmp_path / name).read_text(encoding="utf-8").startswith(start)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("r.txt", "ends in .json, .html, .sarif"),
        ("no/r.json", "cannot write"),
        ("d.json", "folder"),
    ],
)
def test_unwritable_path_is_refused_beforehand(tmp_path, name, said):
    (tmp_path / "d.json").mkdir()
    with pytest.raises(GradsanError, match=said):
        require_writable(tmp_path / name)
    assert os.listdir(tmp_path) == ["d.json"]


def test_failed_save_leaves_no_draft(tmp_path):
    (tmp_path / "d.json").mkdir()
    with pytest.raises(GradsanError, match="cannot write"):
        save(Report(), tmp_path / "d.json")
    assert os.listdir(tmp_path) == ["d.json"]


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links and file modes")
def test_save_keeps_a_link_and_a_mode(tmp_path):
    (tmp_path / "real.json").touch(0o600)
    (tmp_path / "link.json").symlink_to("real.json")
    report = Report((finding(path="d\udcffir/ü.py"),))
    save(report, tmp_path / "link.json")
    assert load(tmp_path / "real.json") == report
    assert (tmp_path / "real.json").stat().st_mode & 0o777 == 0o600


def test_terminal_layout():
    assert terminal.render_finding(load(STORED).findings[0]).splitlines() == [
        "error[stale-graph]: `frames` carries the graph of step 1 into step 2 (rank 0-1)",
        "  --> fit.py:10",
        "10 |     frames[:] = exposure * torch.exp(depth.square())",
        "   |     ^^^^^^^^^ this write chains onto the history that `frames` already has",
        " 7 | frames = torch.empty(4, 64, 64)",
        "   |          ---------------------- made once, before the loop",
        "12 |     misfit.backward()",
        "   |     ----------------- freed that graph",
        "   |     ----------------- needed it again",
        "called from main.py:4: fit()",
        "help: call `frames.detach_()` before the write, or make `frames` inside the loop",
        "unproven edit: drop the history of `frames` before the write",
        "    +    frames.detach_()",
        "note: `retain_graph=True` is not the fix here: the next error would be an overwritten "
        "`depth`",
    ]


def test_terminal_shows_memory_and_what_went_unobserved(command):
    lines = [" ".join(line.split()) for line in command(STORED).stdout.splitlines()]
    assert "autograd held 118.0 MB at the peak, in step 40" in lines
    assert "52.0 MB saved by Exp, 40 storages" in lines
    assert lines[-3].startswith("gradsan: 40 steps on ranks 0-1, 1 error, 1 warning.")
    assert lines[-1] == "not observed: code under torch.compile"


def test_one_partial_report_makes_every_output_partial(command, tmp_path):
    assert load(STORED).complete
    (tmp_path / "killed.json").write_text(to_json(Report(complete=False)))
    assert command("killed.json").stdout.startswith("gradsan: partial, no findings so far.\n")
    for name in ("all.json", "all.sarif"):
        command(STORED, "killed.json", "-o", name)
    assert not load(tmp_path / "all.json").complete
    (invocation,) = json.loads((tmp_path / "all.sarif").read_bytes())["runs"][0]["invocations"]
    assert invocation["executionSuccessful"] is False
    assert "partial" in invocation["toolExecutionNotifications"][0]["message"]["text"]


def test_underline_allows_for_tabs_and_wide_characters():
    cause = Location("a.py", 1, 7, 1, 8, source="\t損失 = w")
    lines = terminal.render_finding(Finding("lost-leaf", "error", "m", cause)).splitlines()
    assert lines[2:] == ["1 |     損失 = w", "  |            ^"]


def test_control_characters_never_reach_the_terminal(tmp_path):
    data = STORED.read_text(encoding="utf-8")
    free_text = r'("(?!severity|kind)\w+": "|^ +")(?=.*",?$)(?!\w+": )'
    hostile = re.sub(free_text, lambda m: m[0] + r"\u001b[2J\r\u009b\u202e", data, flags=re.M)
    (tmp_path / "r.json").write_text(hostile)
    text = terminal.render_report(load(tmp_path / "r.json"))
    assert text.replace("\n", "").isprintable()
    assert r"help: \x1b[2J\r\x9b\u202ecall" in text


def test_diff_lines_end_only_at_line_ends():
    fix = Fix("d", (), diff="--- a\r\n+++ b\r\n@@ -1 +1 @@\r\n-a\x0cb\r\n+a\u2028-c\r\n")
    lines = terminal.render_finding(finding(fix=fix)).splitlines()
    assert lines[-2:] == [r"    -a\x0cb", r"    +a\u2028-c"]


def test_colour_changes_nothing_else():
    coloured = terminal.render_report(load(STORED), colour=True)
    assert "\x1b[1;31merror" in coloured
    assert re.sub(r"\x1b\[[\d;]+m", "", coloured) == terminal.render_report(load(STORED))


def test_text_survives_a_narrow_encoding():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii", newline="")
    terminal.show("θ", stream)
    assert stream.buffer.getvalue() == b"\\u03b8\n"


def settings_from(folder, text):
    (folder / "pyproject.toml").write_text(text, encoding="utf-8")
    return load_settings(folder)


def test_nearest_settings_table_is_used(tmp_path):
    settings_from(tmp_path, '[tool.gradsan]\nignore = ["nan-grad"]\nexclude = ["old/"]')
    (tmp_path / "inner").mkdir()
    settings = settings_from(tmp_path / "inner", "[tool.ruff]")
    assert settings.allows(finding(path=str(tmp_path / "inner" / "a.py")))
    assert not settings.allows(finding(path=str(tmp_path / "inner" / "old" / "a.py")))
    assert settings.allows(finding(path=str(tmp_path.parent / "old" / "a.py")))
    assert not settings.allows(finding("nan-grad"))


def test_select_and_parameter_patterns():
    settings = Settings(select=("lost-update",), ignore_parameters=("encoder.*",))
    assert not settings.allows(finding("stale-graph"))
    assert not settings.allows(finding("lost-update", names=("model.encoder.0.bias",)))
    assert settings.allows(finding("lost-update", names=("model.autoencoder.bias",)))
    assert settings.allows(finding("lost-update", names=("encoder.bias", "head.bias")))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[tool.gradsan]\nignor = []", "unknown key 'ignor'; did you mean 'ignore'?"),
        ('[tool.gradsan]\nselect = ["nan-grads"]', "unknown rule 'nan-grads'; did you mean"),
        ('[tool.gradsan]\nignore = ["zzz"]', "lost-leaf, cut-gradient, "),
        ('[tool.gradsan]\nignore = "nan-grad"', "ignore must be a list of strings"),
        ('[tool.gradsan]\nexclude = ["!"]', "exclude"),
        ("[tool]\ngradsan = 1", "must be a table"),
        ("[tool.gradsan", "cannot read the settings"),
    ],
)
def test_bad_settings_name_the_file_and_the_cause(tmp_path, text, said):
    with pytest.raises(GradsanError, match=rf"(?=.*pyproject\.toml).*{re.escape(said)}"):
        settings_from(tmp_path, text)


@pytest.mark.parametrize(
    ("line", "suppressed"),
    [
        ("x = y  # gradsan: ignore", True),
        ("x = y  # gradsan: ignore[nan-grad]", True),
        ("x = y  # noqa  #gradsan:ignore [lost-leaf, nan-grad] on purpose", True),
        ("x = y  # gradsan: ignore[lost-leaf]", False),
        ("x = y  # gradsan: ignore[]", False),
        ("x = y  # gradsan: ignore[lost-leaf", False),
        ("x = y  # gradsan: ignored", False),
        ("x = y", False),
    ],
)
def test_suppression_comment(line, suppressed):
    assert comment_suppresses(line, "nan-grad") is suppressed
    assert Settings().allows(finding("nan-grad", source=line)) is not suppressed
