"""How often gradsan names the causing line, beside PyTorch's own messages.

    python benchmarks/accuracy.py

PyTorch counts as right when the last of the program's lines in its traceback is a causing line.
With `detect_anomaly`, so does the last line of the forward traceback that it adds.
"""

import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import harness
from judging import cases

ANOMALY = "import runpy, torch\ntorch.autograd.set_detect_anomaly(True)\n"
ANOMALY += "runpy.run_path('train.py', run_name='__main__')"


def names_a_cause(case, stderr):
    tracebacks = re.split(r"^Traceback \(most", stderr, flags=re.MULTILINE)
    lines = (re.findall(rf'{re.escape(case.cause_file)}", line (\d+)', text) for text in tracebacks)
    return any(int(found[-1]) in case.cause_lines for found in lines if found)


def judge_bug(case):
    with tempfile.TemporaryDirectory() as folder:
        case.lay_out("bug.py", folder)
        watched = harness.watched(folder)
        Path(folder, "anomaly.py").write_text(ANOMALY)
        runs = [harness.plain(script, cwd=folder) for script in ("train.py", "anomaly.py")]
    return *(names_a_cause(case, run.stderr) for run in runs), case.is_explained_by(watched)


def is_accused(case):
    with tempfile.TemporaryDirectory() as folder:
        case.lay_out("fixed.py" if case.labels.get("cause") else "ok.py", folder)
        return bool(harness.watched(folder).alarms)


def main():
    print("| Set | Bugs | Traceback | detect_anomaly | gradsan run |")
    with ThreadPoolExecutor(2) as pool:
        for root in (harness.CASES, harness.FURTHER):
            correct = [case for kind in ("correct", "quiet", "alike") for case in cases(kind, root)]
            for kind in ("crash", "silent", "outcome", "cause", "advice"):
                if not (bugs := cases(kind, root)):
                    continue
                correct += bugs
                counts = map(sum, zip(*pool.map(judge_bug, bugs), strict=True))
                print(f"| {root.name}/{kind} | {len(bugs)} |", " | ".join(map(str, counts)), "|")
            accused = sum(pool.map(is_accused, correct))
            print(f"{root.name}: {accused} of {len(correct)} correct programs accused", flush=True)


if __name__ == "__main__":
    main()
