"""SARIF and annotations, as GitHub reads them."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote_to_bytes

import jsonschema
import pytest
from harness import ROOT

from gradsan.drivers.catalogue import NAMES
from gradsan.findings.model import Edit, Finding, Fix, Location, Report
from gradsan.output.github import to_annotations
from gradsan.output.sarif import to_sarif

SCHEMA = json.loads((ROOT / "tests/cli/schema/sarif-2.1.0-rtm.5.json").read_bytes())
VALIDATOR = jsonschema.Draft4Validator(SCHEMA, format_checker=jsonschema.FormatChecker())
LINK = re.compile(r"\\.|\[((?:\\.|[^][\\])*)\]\((\d+)\)")
FINDING = Finding("graph-leak", "warning", "it leaks", Location("a.py", 3))


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sarif(*findings):
    log = json.loads(to_sarif(Report(findings)))
    VALIDATOR.validate(log)
    return log["runs"][0]


def uri(place):
    return place.get("physicalLocation", place)["artifactLocation"]["uri"]


def test_every_rule_is_described_and_so_is_one_of_another_version():
    names = [*NAMES, "from-the-future", "../output"]
    rules = sarif(*(replace(FINDING, rule=name) for name in names))["tool"]["driver"]["rules"]
    assert [rule["id"] for rule in rules] == sorted(names)
    for rule in rules:
        short, full = rule["shortDescription"]["text"], rule["fullDescription"]["text"]
        assert 0 < len(short) <= len(full) <= 1024
        assert rule["help"]["text"]
        if rule["id"] in NAMES:
            assert short != full
            assert "## The fix" in rule["help"]["markdown"]


def test_each_place_is_linked_and_names_its_own_file(tmp_path):
    model, loop = str(tmp_path / "net[0]" / "model.py"), "loop.py"
    finding = replace(
        FINDING,
        cause=Location(str(tmp_path / "a.py"), 3),
        related=(Location(model, 7, label="saved"), Location("b.ipynb", 2, cell=4, label="used")),
        callers=(Location(loop, 9),),
        fix=Fix("edit", (Edit(model, 1, 1, 1, 1, "{"), Edit(loop, 2, 1, 2, 3, ""))),
    )
    (result,) = sarif(finding)["results"]
    assert result["message"]["text"].splitlines() == [
        "it leaks",
        r"[net\[0\]/model.py:7](1): saved",
        "[b.ipynb:cell 4:2](2): used",
        "called from [loop.py:9](3)",
    ]
    related = {place["id"]: uri(place) for place in result["relatedLocations"]}
    assert related == {1: "net%5B0%5D/model.py", 2: "b.ipynb", 3: loop}
    assert list(map(uri, result["fixes"][0]["artifactChanges"])) == [related[1], loop]
    for place in result["locations"] + result["relatedLocations"]:
        assert len(place["physicalLocation"]["region"]) == 4
    annotation = to_annotations(Report((finding,)))
    assert ",file=a.py,line=3," in annotation
    assert "model.py:7: saved%0Ab.ipynb:cell 4:2: used" in annotation


def test_users_text_makes_no_link_and_no_placeholder():
    text = "f[a[0]](1) {0} [ \\"
    escaped = r"f\[a\[0\]\](1) {{0}} \[ " + "\\\\"
    related = (Location("a.py", 1, label=text),)
    finding = replace(FINDING, message=text, related=related, help=(text,), notes=(text,))
    (result,) = sarif(finding)["results"]
    message = result["message"]["text"]
    assert message.count(escaped) == 4
    assert [link for link in LINK.findall(message) if link[1]] == [("a.py:1", "1")]
    assert result["relatedLocations"][0]["message"]["text"] == escaped


def test_no_more_places_than_github_shows():
    callers = tuple(Location("a.py", line) for line in range(1, 2000))
    (result,) = sarif(replace(FINDING, callers=callers))["results"]
    assert len(result["relatedLocations"]) == len(LINK.findall(result["message"]["text"])) == 99


@pytest.mark.parametrize(
    "name", ["c:d.py", "5% a?#.py", "\u65e5\u3000.py", os.fsdecode(b"\xff.py")]
)
def test_the_uri_of_an_odd_name(tmp_path, name):
    Path("link.py").symlink_to(name)
    paths = (name, "link.py", f"../{name}")
    results = sarif(*(replace(FINDING, cause=Location(path, 1)) for path in paths))["results"]
    direct, linked, outside = (uri(result["locations"][0]) for result in results)
    assert re.fullmatch(r"[\w.%]+", direct, re.ASCII)
    assert unquote_to_bytes(direct) == os.fsencode(name)
    assert (linked, outside) == (direct, f"{tmp_path.parent.as_uri()}/{direct}")


def test_an_annotation_spells_a_name_as_it_is():
    finding = replace(FINDING, cause=Location("a\u3000b\xa0.py", 1))
    assert ",file=a\u3000b\xa0.py," in to_annotations(Report((finding,)))


TWINS = """def train(
    net,
):
    kept.append(loss)
def test():
    kept.append(loss)
    kept.append(loss)
"""


def marks(text, *lines):
    Path("a.py").write_text(text)
    places = (Location("a.py", line, source=text.splitlines()[line - 1]) for line in lines)
    return hashes(*(replace(FINDING, cause=place) for place in places))


def hashes(*findings):
    results = sarif(*findings)["results"]
    return [result["partialFingerprints"]["primaryLocationLineHash"] for result in results]


def test_fingerprints_tell_twins_apart_and_outlast_other_changes():
    first, second, third = before = marks(TWINS, 4, 6, 7)
    assert len(set(before)) == 3
    assert marks("import os\n\n" + TWINS.replace("    ", "\t"), 6, 8, 9) == before
    assert marks(TWINS, 7, 4) == [third, first]
    assert marks(TWINS.replace("(loss)", "(loss.item())", 1), 6, 7) == [second, third]
    assert marks(TWINS.replace("(loss)", "(loss)  # gradsan: ignore", 2), 7) == [third]


def test_fingerprints_of_a_notebook_outlast_a_new_cell():
    def in_cells(*sources):
        cells = [{"cell_type": "code", "source": source} for source in sources]
        Path("a.ipynb").write_text(json.dumps({"cells": cells}))
        place = Location("a.ipynb", 1, cell=len(cells), source=sources[-1])
        return hashes(replace(FINDING, cause=place))

    assert in_cells("f()", "f()") == in_cells("g()", "f()", "f()") != in_cells("f()")


def test_fingerprints_differ_without_the_files_too():
    twin = replace(FINDING, cause=Location("a.py", 9))
    others = replace(FINDING, rule="stale-graph"), replace(FINDING, cause=Location("b.py", 3))
    assert len(set(hashes(FINDING, twin, *others))) == 4
