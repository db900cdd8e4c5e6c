"""Leaks are named beside much else that the program holds, and when they end it."""

import textwrap

import harness
import pytest

pytestmark = pytest.mark.slow


def causes(result):
    return [(found["rule"], found["cause"]["line"]) for found in result.alarms]


def marked(source):
    return next(i for i, line in enumerate(source.splitlines(), 1) if line.endswith("#!"))


def test_leak_is_found_beside_datasets_of_every_shape(tmp_path):
    source = textwrap.dedent("""
        import torch
        from types import SimpleNamespace as Record
        def tree(depth):
            return Record(left=tree(depth - 1), right=tree(depth - 1)) if depth else None
        one = torch.ones(1)
        pairs = [("text", [one])] * 2_000_000
        rows = [[one] * 200 for _ in range(1000)]
        ratings = {user: {item: [1] for item in range(110)} for user in range(1000)}
        sentences = [Record(words=[Record() for _ in range(110)]) for _ in range(1000)]
        index = tree(17)
        trainer = Record(callbacks=[Record(meter=Record(stats={"history": []}))])
        model = torch.nn.Linear(3, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for step in range(60):
            loss = model(torch.ones(3)).sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            entry = {**dict.fromkeys("abcdefgh"), "loss": loss, **dict.fromkeys("stuvwxyz")}
            trainer.callbacks[0].meter.stats["history"].append(entry)  #!
    """)
    result = harness.watched(tmp_path, source)
    assert causes(result) == [("graph-leak", marked(source))]
    assert result.alarms[0]["names"] == ["trainer.callbacks[0].meter.stats['history']"]
