"""What the check says of code that the programs in test_programs.py cannot show."""

import pytest

from gradsan.drivers.checking.analysis import check_source
from gradsan.findings.settings import Settings
from gradsan.source.files import Source

START = "import collections, einops, torch\nmodel = torch.nn.Linear(4, 4)\nx = torch.rand(2, 4)\n"


def messages(code):
    source = Source("train.py", (START + code).encode())
    return [finding.message for finding in check_source(source, Settings()).findings]


@pytest.mark.parametrize(
    ("made", "store", "name"),
    [
        ('{"loss": []}', 'log["loss"].append(loss)', 'log["loss"]'),
        ('{"loss": []}', 'log["loss"] += [loss]', 'log["loss"]'),
        ('{"loss": {}}', 'log["loss"][step] = loss', 'log["loss"]'),
        ("[[], []]", "log[1].extend([loss])", "log[1]"),
        ("collections.defaultdict(list)", 'log["loss"].append(loss)', 'log["loss"]'),
        ("{}", 'log.setdefault("loss", []).append(loss)', 'log.setdefault("loss", [])'),
    ],
)
def test_a_list_within_another_is_named_as_the_user_reaches_it(made, store, name):
    loop = f"for step in range(50):\n    loss = model(x).sum()\n    loss.backward()\n    {store}\n"
    assert messages(f"log = {made}\n{loop}") == [
        f"`{name}` keeps the graph of every pass, so memory grows"
    ]


@pytest.mark.parametrize(
    "call",
    [
        'einops.rearrange(h, "b d -> d b")',
        'einops.repeat(h, "b d -> b n d", n=2)',
        'einops.layers.torch.Rearrange("b d -> d b")(h)',
    ],
)
def test_the_graph_goes_on_through_einops(call):
    said = messages(f"h = model(x)\nmoved = {call}\nmoved.numpy()\n")
    assert said == ["`moved` requires grad, so NumPy cannot take it"]
