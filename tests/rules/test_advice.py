"""Where a run cannot show what its author meant, the help serves each meaning."""

import harness


def test_layer_in_no_optimizer_may_be_meant_to_be_frozen_or_to_learn(tmp_path):
    source = """
        import torch
        from torch import nn
        net = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 32))
        optimizer = torch.optim.SGD(net[0].parameters(), lr=0.1)
        for _ in range(20):
            optimizer.zero_grad()
            net(torch.rand(8, 4)).square().mean().backward()
            optimizer.step()
    """
    (finding,) = harness.watched(tmp_path, source).findings
    (advice,) = finding["help"]
    assert finding["rule"] == "needless-grad"
    assert "`.requires_grad_(False)`" in advice
    assert "give them to the optimizer" in advice
