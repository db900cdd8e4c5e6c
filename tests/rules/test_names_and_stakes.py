"""A finding names a value as the program has it, and its help leaves no weights untrained."""

import textwrap

import harness
import proofreading
import pytest

HEAD = """\
import copy
import numpy as np
import torch
from torch import nn
torch.manual_seed(0)
net, head = nn.Linear(4, 4), nn.Linear(4, 1)
"""


def findings(folder, *parts):
    result = harness.watched(folder, HEAD + "".join(map(textwrap.dedent, parts)))
    assert not proofreading.faults(result.findings, folder)
    return result.findings


def training(body, after="pass", trained="net, head"):
    return f"""
optimizer = torch.optim.SGD(nn.ModuleList([{trained}]).parameters(), lr=0.01)
for step in range(30):
    x = torch.randn(8, 4)
{textwrap.indent(textwrap.dedent(body).strip(), "    ")}
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    {after}
"""


@pytest.mark.parametrize(
    ("holder", "write", "name", "code"),
    [
        ("[y, y]", "maps[k - 1] += 1", "maps[k - 1]", "maps[k - 1] = maps[k - 1] + 1"),
        ("{'a': y}", "maps['a'][k] = 0", "maps['a']", "maps['a'] = maps['a'].clone()"),
        ("[[y]]", "maps[0][0][k] *= 2", "maps[0][0]", "maps[0][0] = maps[0][0].clone()"),
        ("y", "maps[k - 1] += 1", "maps", "maps = maps.clone()"),
        ("y", "maps[0][k] = 0", "maps", "maps = maps.clone()"),
    ],
)
def test_a_subscript_picks_an_entry_or_slices_a_tensor(holder, write, name, code, tmp_path):
    source = f"""
        def merge(y, k):
            maps = {holder}
            {write}
            return y
        merge(net(torch.ones(2, 4)).exp(), 1).sum().backward()
    """
    (finding,) = findings(tmp_path, source)
    assert finding["message"].startswith(f"`{name}` is overwritten")
    assert f"`{code}`" in finding["help"][0]


def test_a_buffer_in_a_dictionary_is_detached_by_its_key(tmp_path):
    body = "pool['rows'][:] = net(x)\nloss = head(pool['rows']).square().mean()"
    (finding,) = findings(tmp_path, "pool = {'rows': torch.zeros(8, 4)}", training(body))
    assert "`pool['rows'].detach_()`" in finding["help"][0]


@pytest.mark.parametrize(
    ("use", "name", "advice"),
    [
        ("__out = net(x); np.copy(__out)", "__out", "write `__out.detach()` in place of `__out`"),
        ("self.__out = net(x); copy.deepcopy(self)", "probe.__out", "store it with `.detach()`"),
        ("self.__gain.mul_(2)", "probe.__gain", "`with torch.no_grad():`"),
    ],
)
def test_private_names_read_as_they_were_written(use, name, advice, tmp_path):
    source = f"""
        class _Base(nn.Module):
            def look(self, x):
                self.__gain = nn.Parameter(torch.ones(4))
                {use}
        class Probe(_Base):
            pass
        probe = Probe()
        probe.look(torch.ones(4))
    """
    (finding,) = harness.watched(tmp_path, HEAD + textwrap.dedent(source)).findings
    assert finding["message"].startswith(f"`{name}` ")
    assert advice in finding["help"][0]


@pytest.mark.parametrize(
    "use",
    ["means = {k: np.mean(v) for k, v in log.items()}", "for v in log.values(): np.mean(v)"],
)
def test_an_item_goes_by_its_container_and_not_by_a_loop_variable(use, tmp_path):
    body = "loss = head(net(x)).square().mean()\nlog['loss'].append(loss)"
    (finding,) = findings(tmp_path, "log = {'loss': []}", training(body), use)
    assert finding["message"].startswith("`log['loss']` keeps")


@pytest.mark.parametrize(("taken", "feeds"), [("net.seen", True), ("out", False)])
def test_a_stored_value_that_may_feed_a_loss_is_cleared_for_a_copy(taken, feeds, tmp_path):
    body = f"out = net(x)\nnet.seen = out\nloss = head({taken}).square().mean()"
    (finding,) = findings(tmp_path, training(body), "copy.deepcopy(net)")
    assert ("clear what holds it" in finding["help"][0]) == feeds


REPLAY = "kept = torch.cat([kept, net(x)])[-32:]"


@pytest.mark.parametrize(
    ("start", "body", "starves"),
    [
        ("torch.zeros(0, 4)", f"{REPLAY}\nloss = head(kept).square().mean()", True),
        (
            "torch.zeros(0, 4)",
            f"{REPLAY}\nloss = head(kept + net(x).mean()).square().mean()",
            False,
        ),
        ("[]", "kept.append(net(x))\nloss = head(torch.cat(kept)).square().mean()", True),
        ("net(torch.ones(8, 4))", "loss = head(kept).square().mean()\nkept = net(net(x))", True),
        ("torch.zeros(8, 4)", "kept = net(x + kept)\nloss = head(kept).square().mean()", False),
        ("torch.zeros(4)", "kept = net(x + kept)[-1]\nloss = head(kept).square().mean()", False),
    ],
)
def test_help_says_when_a_detach_would_leave_weights_untrained(start, body, starves, tmp_path):
    (finding,) = findings(tmp_path, f"kept = {start}", training(body))
    (advice,) = finding["help"]
    assert finding["rule"] == "stale-graph"
    assert ("store the inputs instead" in advice) == starves
    assert ("from `net.bias` and `net.weight`" in finding["notes"][0]) == starves


def test_a_scored_sample_is_not_blamed_for_a_memory_without_history(tmp_path):
    body = """
        policy = torch.distributions.Categorical(logits=net(x))
        score = policy.log_prob(policy.sample())
        with torch.no_grad():
            kept = torch.cat([kept, score])[-32:]
        loss = (kept.mean() + head(x)).square().mean()
    """
    (finding,) = findings(tmp_path, "kept = torch.zeros(0)", training(body))
    assert "no_grad" in finding["cause"]["source"]
    assert "store the inputs instead" in finding["help"][0]
    assert finding["fix"] is None


def test_a_result_that_only_a_later_loss_uses_is_cut_at_its_detach(tmp_path):
    body = "loss = head(kept).square().mean()\nfresh = net(x)\nkept = fresh.detach()"
    (finding,) = findings(tmp_path, "kept = torch.zeros(8, 4)", training(body))
    assert "fresh.detach()" in finding["cause"]["source"]


def test_an_average_that_is_given_new_data_is_not_called_unused(tmp_path):
    body = """
        with torch.no_grad():
            aim = slow(x)
        loss = head(net(x) - aim + x).square().mean()
        if step == 28:
            x = x + 1
    """
    after = (
        "for a, b in zip(slow.parameters(), net.parameters()): a.data = a.data.lerp(b.data, 0.1)"
    )
    loop = training(body, after, "net, head, slow")
    result = harness.watched(
        tmp_path, f"{HEAD}slow = copy.deepcopy(net){loop}", env={"GRADSAN_WARM_UP": "0"}
    )
    assert "idle" not in [finding["kind"] for finding in result.findings]
