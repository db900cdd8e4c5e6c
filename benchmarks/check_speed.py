"""How long `gradsan check` takes beside `ast.parse`, and how its time grows with its input.

    python benchmarks/check_speed.py [PACKAGE]...

Each package is one project. One process, CPU time. The garbage collector is off during each file
for both, as it is in `gradsan check`: left on, it would slow `ast.parse` and flatter the ratio.
"""

import ast
import gc
import importlib.util
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from gradsan.drivers.checking.analysis import findings_of
from gradsan.drivers.checking.batch import checker

CASES = Path(__file__).parent.parent / "tests" / "cases"


def parse(path):
    gc.disable()
    with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
        ast.parse(path.read_bytes())
    gc.enable()


def seconds(function, path):
    start = time.process_time()
    result = function(path)
    return time.process_time() - start, result


def measure(name, paths):
    check, parsing, checking, outcomes = checker(list(map(str, paths))), 0, 0, []
    for path in paths:  # By turns, since a shared machine's speed drifts.
        spent, outcome = seconds(check, str(path))
        checking += spent
        outcomes.append(outcome)
        parsing += seconds(parse, path)[0]
    findings = findings_of(outcomes)
    alarms = sum(finding.severity != "note" for finding in findings)
    unchecked = sum(bool(outcome.problems or outcome.report.unobserved) for outcome in outcomes)
    megabytes = sum(path.stat().st_size for path in paths) / 1e6
    print(
        f"{name:24}{len(paths):6} files {megabytes:6.2f} MB  parse {parsing:6.2f} s  "
        f"check {checking:6.2f} s  ratio {checking / parsing:5.1f}  {alarms} errors and warnings, "
        f"{len(findings) - alarms} notes, {unchecked} not fully checked",
        flush=True,
    )


def main():
    for package in sys.argv[1:] or ["torch", "transformers", "lightning"]:
        folder = Path(importlib.util.find_spec(package).origin).parent
        paths = sorted(folder.rglob("*.py"))
        measure(f"{package}, a tenth", paths[::10])
        measure(package, paths)
    # The worst case: one long script in which every line is training code.
    programs = "\n".join(
        path.read_text("utf-8") for path in sorted(CASES.glob("silent/*/fixed.py"))
    )
    with TemporaryDirectory() as folder:
        for copies in (1, 10):
            path = Path(folder, "train.py")
            path.write_text(programs * copies, "utf-8")
            measure(f"training scripts x {copies}", [path])


if __name__ == "__main__":
    main()
