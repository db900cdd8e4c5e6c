"""The time from a change in the editor to its diagnostics, in a project of 100,000 lines.

    python benchmarks/editor_speed.py

Wall time at a real client of a real `gradsan lsp`. The project is a small training package, and
real model code from transformers up to that size, each file of which imports the package's
`common.py`. A change types a bug or takes it out again, and ends when the diagnostics say so.
The bugs in `model.py` and `common.py` show only in the walk of `train.py`, which is closed then.
"""

import asyncio
import importlib.util
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest_lsp
from lsprotocol import types

LINES = 100_000
CHANGES = 40
# Seconds before a change. In the long pause the server starts on all the files that are affected.
PAUSES = (0.1, 0.1, 0.1, 0.1, 0.6)
COMMON = """\
import torch
from torch import nn

def gate(h):
    h = h.sigmoid()
    h = h + 1
    return h
"""
BLOCK = """
class Block{n}(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)
        self.drop = nn.Dropout(0.1)

    def forward(self, x):
        h = self.up(self.norm(x))
        h = h * gate(h)
        return x + self.drop(self.down(h))
"""
MODEL = f"""\
import torch
from torch import nn
from project.common import gate
{"".join(BLOCK.format(n=n) for n in range(24))}
class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.blocks = nn.ModuleList([{", ".join(f"Block{n}(width)" for n in range(24))}])
        self.head = nn.Linear(width, 10)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        x = x.tanh()
        x = x * 2
        return self.head(x)
"""
TRAIN = """\
import torch
import torch.nn.functional as F
from project.model import Net

def evaluate(net, loader):
    net.eval()
    with torch.no_grad():
        return sum(F.cross_entropy(net(x), y).item() for x, y in loader)

def main(data):
    net = Net(64)
    loader = torch.utils.data.DataLoader(data, batch_size=32)
    optimizer = torch.optim.AdamW(net.parameters())
    for epoch in range(10):
        net.train()
        for x, y in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(net(x), y)
            loss.backward()
            optimizer.step()
        print(evaluate(net, loader))

main(torch.load("data.pt"))
"""
USES = """
import torch
from project.common import gate
gate(torch.ones(2, requires_grad=True))
"""
# It is last in the order of the first check, so its finding says that this has ended.
LAST = "import torch\nw = torch.ones(2, requires_grad=True)\nw += 1\n"
BUGS = [
    ("a training script", "train.py", "optimizer.zero_grad()", "pass"),
    ("a model file", "project/model.py", "x = x * 2", "x *= 2"),
    ("a file that all import", "project/common.py", "h = h + 1", "h += 1"),
]


def build(root):
    files = {"train.py": TRAIN, "project/model.py": MODEL, "project/common.py": COMMON}
    files |= {"project/__init__.py": "", "zz.py": LAST}
    models = Path(importlib.util.find_spec("transformers").origin).with_name("models")
    for path in sorted(models.glob("*/modeling_*.py")):
        if (lines := sum(text.count("\n") for text in files.values())) >= LINES:
            break
        files[f"project/{path.name}"] = path.read_text("utf-8") + USES
    (root / "project").mkdir()
    for name, text in files.items():
        (root / name).write_text(text, "utf-8")
    print(f"{len(files)} files, {lines:,} lines")
    return max(files, key=lambda name: files[name].count("\n"))


async def until(client, uri, wanted):
    start = time.perf_counter()
    while uri not in client.diagnostics or not wanted(client.diagnostics[uri]):
        async with asyncio.timeout(60):
            await client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    return time.perf_counter() - start


async def measure(client, name, path, right, wrong):
    uri, text = path.as_uri(), path.read_text("utf-8")
    client.diagnostics.pop(uri, None)
    item = types.TextDocumentItem(uri, "python", 0, text)
    client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    await until(client, uri, lambda found: True)
    usual, times = len(client.diagnostics[uri]), []
    for version in range(1, CHANGES + 1):
        await asyncio.sleep(PAUSES[version % len(PAUSES)])
        bugs = version % 2
        whole = types.TextDocumentContentChangeWholeDocument(text.replace(right, wrong, bugs))
        document = types.VersionedTextDocumentIdentifier(version, uri)
        client.text_document_did_change(types.DidChangeTextDocumentParams(document, [whole]))
        times.append(await until(client, uri, lambda found, n=usual + bugs: len(found) == n))
    client.text_document_did_close(
        types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri))
    )
    median, worst, lines = statistics.median(times) * 1e3, max(times) * 1e3, text.count("\n")
    print(f"{name:44}{lines:6} lines  median {median:4.0f} ms  worst {worst:4.0f} ms", flush=True)


async def main(root):
    largest = build(root)
    client = pytest_lsp.make_test_lsp_client()
    start = time.perf_counter()
    await client.start_io(sys.executable, "-m", "gradsan", "lsp")
    hello = types.InitializeParams(types.ClientCapabilities(), root_uri=root.as_uri())
    await client.initialize_session(hello)
    name, path, right, wrong = BUGS[0]
    first = asyncio.create_task(
        measure(client, f"{name}, from the start", root / path, right, wrong)
    )
    while not client.diagnostics.get((root / "zz.py").as_uri()):
        await asyncio.sleep(0.05)
    ready = time.perf_counter() - start
    await first
    print(f"every file was checked {ready:.1f} s after the start")
    for name, path, right, wrong in BUGS:
        await measure(client, name, root / path, right, wrong)
    await measure(client, "the largest file", root / largest, "\ngate(", f"\n{LAST}gate(")
    await client.shutdown_session()
    await client.stop()


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
