"""The closing line, the patterns in it, and the health tables."""

import dataclasses
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradsan.cli import main
from gradsan.drivers.asking.patterns import matching
from gradsan.findings.model import Finding, Location, Parameter, Report, Term
from gradsan.findings.names import as_shell_pattern, folded
from gradsan.findings.report import to_json
from gradsan.findings.settings import Settings
from gradsan.output.health import render_health
from gradsan.output.terminal import render_summary

NAMES = [f"model.{m}.{p}" for m in ("embed", "body", "head") for p in ("weight", "bias")]
BLOCKS = [
    f"model.layers.{i}.{module}.{tensor}"
    for i in range(30)
    for module in ("attn.query", "attn.key", "attn.value", "mlp.up", "mlp.down")
    for tensor in ("weight", "bias")
]
FINDING = Finding("lost-update", "warning", "m", Location("train.py", 3))


def report(*states, **fields):
    """`states` are those of the embedding, the body and the head."""
    parameters = tuple(Parameter(name, states[i // 2]) for i, name in enumerate(NAMES) if states)
    whole = Report((), "train.py", 1200, 12, parameters=parameters, optimizer_steps=1200)
    return dataclasses.replace(whole, **fields)


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.parametrize(
    ("run", "line"),
    [
        (
            report("frozen", "trained", "trained"),
            "1,200 steps, no findings. 4 of 6 parameters trained, 2 frozen (model.embed.*).",
        ),
        (
            report(*["trained"] * 3, optimizer_steps=0),
            "1,200 steps, no findings. 6 of 6 parameters trained.",
        ),
        (
            report(*["not-updated"] * 3, optimizer_steps=0),
            "1,200 steps, no findings, but no optimizer stepped: nothing is known about training.",
        ),
        (
            report(steps=0, optimizer_steps=0),
            "no findings, but no backward pass was seen: nothing is known about training.",
        ),
        (
            report(),
            "1,200 steps, no findings, but no parameter was seen: nothing is known about training.",
        ),
        (
            report("frozen", "unknown", "frozen"),
            "1,200 steps, no findings, but no parameter was seen to train: "
            "2 unknown (model.body.*), 4 frozen (model.embed.*, model.head.*).",
        ),
        (report(optimizer_steps=None), "1,200 steps, no findings."),
        (
            report(*["trained"] * 3, ranks=(0, 1), unobserved=("a thread",)),
            "1,200 steps on ranks 0-1, no findings. 6 of 6 parameters trained; "
            "not observed: a thread.",
        ),
    ],
)
def test_closing_line(run, line):
    assert render_summary(run) == f"gradsan: {line}"


def test_what_does_not_train_is_named_and_gets_a_command():
    run = report("not-updated", "trained", "non-finite")
    assert render_summary(run).splitlines() == [
        "gradsan: 1,200 steps, no findings. 2 of 6 parameters trained, 2 non-finite "
        "(model.head.*), 2 not-updated (model.embed.*).",
        "`gradsan why 'model.head.*' train.py` follows the path from the loss",
    ]
    assert "`%gradsan why model.head.*`" in render_summary(run, "notebook")
    assert "`watch.why('model.head.*')`" in render_summary(run, "python")
    assert "why" not in render_summary(run, None)


def test_nan_weights_are_told_though_no_optimizer_stepped():
    run = report(*["non-finite"] * 3, optimizer_steps=0, findings=(FINDING,), complete=False)
    assert render_summary(run).startswith(
        "gradsan: partial, 1,200 steps, 1 warning so far. Nothing was training at the end. "
        "0 of 6 parameters trained, 6 non-finite (model.*).\nthis report is partial"
    )


def test_one_rank_speaks_only_for_itself():
    assert render_summary(report(ranks=(1,))).startswith("gradsan on rank 1: ")


@pytest.mark.parametrize(
    ("program", "script"),
    [("my run.py", ["my run.py"]), ("-m a.b", ["-m", "a.b"]), ("a.py, b.py", ["SCRIPT"])],
)
def test_command_survives_the_shell(program, script):
    parameters = (Parameter("heads['a b'].weight", "no-gradient"),)
    command = render_summary(report(program=program, parameters=parameters)).split("`")[1]
    _, _, pattern, *rest = shlex.split(command)
    assert rest == script
    assert matching(pattern, [parameters[0].name]) == [parameters[0].name]


@pytest.mark.parametrize(
    ("chosen", "patterns"),
    [
        ("", ["model.*"]),
        (r"\.[0-58]\.", ["model.layers.{0-5,8}.*"]),
        ("key", ["model.layers.*.attn.key.*"]),
        ("key.weight", ["model.layers.*.attn.key.weight"]),
        (r"\.3\.attn.key.bias|\.7\.mlp", ["model.layers.7.mlp.*", "model.layers.3.attn.key.bias"]),
        (
            r"\.[12]\.attn.(key|value)",
            [f"model.layers.{{1-2}}.attn.{m}.*" for m in ("key", "value")],
        ),
    ],
)
def test_names_are_folded(chosen, patterns):
    assert folded([name for name in BLOCKS if re.search(chosen, name)], BLOCKS) == patterns


def covered(pattern, names):
    def choice(match):
        ranges = re.sub(
            r"(\d+)-(\d+)", lambda m: ",".join(map(str, range(int(m[1]), int(m[2]) + 1))), match[1]
        )
        return f"({ranges.replace(',', '|')})"

    expression = re.sub(r"\{(.*?)\}", choice, re.sub(r"[.\[\]]", r"\\\g<0>", pattern))
    return {name for name in names if re.fullmatch(expression.replace("*", ".*"), name)}


PARTS = st.lists(st.sampled_from([".a", ".b", ".0", ".1", ".2", "[0]", "[1]"]), max_size=3)


@given(st.dictionaries(PARTS.map(lambda parts: "m" + "".join(parts)), st.booleans(), max_size=40))
def test_patterns_cover_the_names_and_no_other(chosen):
    names = {name for name in chosen if chosen[name]}
    patterns = folded(sorted(names), chosen)
    assert set().union(*(covered(pattern, chosen) for pattern in patterns)) == names
    for pattern in patterns:
        settings = Settings(ignore_parameters=(as_shell_pattern(pattern),))
        assert any(map(settings.ignores_parameter, names))


def test_health_of_300_tensors_is_short_and_hides_no_odd_one():
    parameters = [
        Parameter(name, "trained", gradient_norm=1 + i, update=0.001)
        for i, name in enumerate(BLOCKS)
    ]
    parameters[171] = Parameter(BLOCKS[171], "not-updated", 40, "its rate is 0", 32, update=0.0)
    lines = words(render_health(report(parameters=tuple(parameters))))
    assert lines[1:4] == [
        "module state tensors gradient norm update/weight",
        "model.layers.17.attn.query.bias not-updated 1 - 0",
        "^ seen since step 40, last seen to train in step 32: its rate is 0",
    ]
    assert "model.layers.*.mlp.up.* trained 60 7e+00..3e+02 1e-03" in lines
    assert len(lines) < 16


def test_each_backward_has_a_table_of_its_terms(tmp_path, capsys):
    first, second = Location("train.py", 8), Location("train.py", 12)
    terms = (
        Term("fit", backward=first, reaches=tuple(NAMES[2:])),
        Term("penalty", backward=first, cut=tuple(NAMES[4:])),
        Term("critic", backward=second, reaches=tuple(NAMES[2:4])),
    )
    saved = tmp_path / "r.json"
    saved.write_text(to_json(report("frozen", "trained", "trained", terms=terms)))
    assert main(["report", str(saved), "--health"]) == 0
    _, one, other, closing = map(words, capsys.readouterr().out.split("\n\n"))
    assert one[:4] == [
        "terms of the loss, for the backward call at train.py:8",
        "trainable parameters fit penalty",
        "model.head.* reaches cut",
        "model.body.* reaches independent",
    ]
    assert other[2:] == ["model.body.* reaches", "model.head.* independent"]
    assert closing[0].startswith("gradsan: 1,200 steps")


def test_health_fits_100_columns_and_keeps_names_as_text():
    names = [f"m{i}.\x1b[2J{'long_' * 10 * i}.weight" for i in range(4)]
    parameters = tuple(Parameter(name, "zero-gradient", 1, name) for name in names)
    terms = tuple(Term(name + str(i), cut=(name,)) for i, name in enumerate(names * 3))
    run = report(parameters=parameters, terms=terms)
    text = render_health(run)
    assert max(map(len, text.splitlines())) <= 100
    assert "term 12" in text
    assert (text + render_summary(run)).replace("\n", "").isprintable()
    assert re.sub(r"\x1b\[[\d;]+m", "", render_health(run, colour=True)) == text
