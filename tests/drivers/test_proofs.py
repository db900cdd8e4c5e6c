"""What the account of parameters says of patches, also of those that no recipe would offer."""

import harness
import pytest

pytestmark = pytest.mark.slow

JUDGE = """if True:
    import sys
    from gradsan.drivers.fixing.search import Search, State
    from gradsan.drivers.trial.runner import Runner
    from gradsan.repair.candidates import Proposal
    from gradsan.repair.context import Candidate
    from gradsan.source.files import Source, read
    from gradsan.source.patches import Patch

    cuts, *texts = sys.argv[1:]
    source = read("train.py")
    text = source.text
    for old, new in zip(texts[::2], texts[1::2]):
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    patch = Patch(source, Source("train.py", text.encode()))
    runner = Runner("train.py", [], 200)
    state = State(runner.run())
    proposal = Proposal(Candidate("a patch", [], cuts=cuts), (patch,))
    result = Search(runner, len).prove(state.outcome.findings[0], proposal, state)
    print(result if isinstance(result, str) else "proven", flush=True)
    print(*getattr(result, "repairs", None) and result.repairs[0].evidence or (), sep="\\n")
"""


@pytest.fixture
def judge(project, tmp_path_factory):
    script = tmp_path_factory.mktemp("outside") / "judge.py"
    script.write_text(JUDGE)

    def verdict(program, *texts, cuts=""):
        project.write(program)
        result = harness.plain(script, cuts, *texts, cwd=project.folder)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip().splitlines()

    return verdict


DUEL = """
    maker, tail, critic = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 1)
    for_maker = torch.optim.SGD([*maker.parameters(), *tail.parameters()], lr=0.1)
    for_critic = torch.optim.SGD([*critic.parameters()], lr=0.1)
    for _ in range(24):
        fake = tail(maker(batch()).tanh())
        doubt = critic(fake.detach()).sigmoid().mean() - critic(batch()).sigmoid().mean()
        critic.zero_grad()
        doubt.backward()
        for_critic.step()
        bluff = -critic(fake).sigmoid().mean()
        maker.zero_grad(), tail.zero_grad()
        bluff.backward()
        for_maker.step()
"""
UNLISTED = DUEL.replace(", *tail.parameters()", "").replace(
    "-critic(fake)", "-critic(tail(maker(batch())))"
)
ATTACHED = DUEL.replace("fake.detach()", " fake ")


def test_a_layer_goes_to_the_optimizer_of_its_own_losses(judge):
    both = "*{0}.parameters()]", "*{0}.parameters(), *tail.parameters()]"
    [wrong] = judge(UNLISTED, *(text.format("critic") for text in both))
    assert "to another optimizer than that of `maker.weight`" in wrong
    right = judge(UNLISTED, *(text.format("maker") for text in both))
    assert right == ["proven", "now training: `tail.*`"]


def test_what_did_not_train_has_to(judge):
    [verdict] = judge(UNLISTED, "for _ in", "tail.requires_grad_(False)\nfor _ in", cuts="tail")
    assert verdict == "it leaves `tail.*` frozen"


def test_only_a_patch_that_says_so_may_take_a_term_away_and_the_losers_are_named(judge):
    edit = " fake )", "fake.detach())"
    [unsaid] = judge(ATTACHED, *edit)
    assert unsaid.startswith("it takes the gradient of `critic(")
    proven, lost = judge(ATTACHED, *edit, cuts="fake")
    assert proven == "proven"
    assert lost.endswith("no longer gives a gradient to `maker.*` and `tail.*`")


def test_a_parameter_that_trained_may_not_stop(judge):
    program = """
        for _ in range(24):
            net(batch()).square().mean().backward()
            opt.step()
    """
    edit = "for _ in", "net[0].requires_grad_(False)\nfor _ in"
    [verdict] = judge(program, "opt.step()", "opt.step(); opt.zero_grad()", *edit, cuts="net[0]")
    assert verdict == "it stops the training of `net.0.*`"


def test_a_shared_trunk_may_not_lose_a_task(judge):
    program = """
        trunk, first, second = nn.Linear(4, 4), nn.Linear(4, 1), nn.Linear(4, 1)
        opt = torch.optim.SGD(nn.ModuleList([trunk, first, second]).parameters(), lr=0.1)
        for _ in range(24):
            opt.zero_grad()
            features = trunk(batch()).tanh()
            first(features).square().mean().backward()
            other = second(features).square().mean()
            other.backward()
            opt.step()
    """
    [verdict] = judge(program, "second(features)", "second(features.detach())", cuts="features")
    assert verdict.startswith("it takes the gradient of `other`")
    assert verdict.endswith("from `trunk.*`")


def test_a_model_with_an_optimizer_of_its_own_may_not_lose_its_only_loss(judge):
    program = """
        head = nn.Linear(1, 1)
        for_head = torch.optim.SGD(head.parameters(), lr=0.1)
        for _ in range(24):
            opt.zero_grad(), for_head.zero_grad()
            features = net(batch())
            for goal in (0, 1):
                (head(features) - goal).square().mean().backward()
            opt.step(), for_head.step()
    """
    [verdict] = judge(program, "net(batch())", "net(batch()).detach()", cuts="features")
    assert verdict.endswith("from `net.*`")


def test_a_network_that_is_only_copied_into_may_be_frozen(judge):
    program = """
        import copy
        slow = copy.deepcopy(net)
        for step in range(40):
            opt.zero_grad()
            (net(batch()) - slow(batch())).square().mean().backward()
            opt.step()
            if step % 10 == 9:
                slow.load_state_dict(net.state_dict())
    """
    verdict = judge(program, "deepcopy(net)", "deepcopy(net).requires_grad_(False)", cuts="slow")
    assert verdict[0] == "proven"
    assert verdict[-1].endswith("no longer gives a gradient to `slow.*`")


def test_a_way_that_then_carries_only_zeros_is_a_lost_term(judge):
    program = """
        coder, levels = nn.Linear(4, 4), nn.Parameter(torch.randn(5, 4))
        opt = torch.optim.SGD([*coder.parameters(), levels, *net.parameters()], lr=0.05)
        for _ in range(24):
            code = coder(batch())
            near = levels[torch.cdist(code, levels).argmin(1)]
            passed = code + (near - code).detach()
            fit = (net(passed) - 1).square().mean()
            pull = (passed - code.detach()).square().mean() + code.square().mean()
            opt.zero_grad()
            (fit + pull).backward()
            opt.step()
    """
    [verdict] = judge(program, "(near - code).detach()", "(near - code)")
    assert verdict.endswith("then gives `coder.*` a gradient of zero")


def test_a_saving_leaves_the_gradients_equal_though_adam_would_hide_it(judge):
    program = """
        opt, history = torch.optim.Adam(net.parameters(), eps=1e-20), []
        for _ in range(30):
            loss = net(batch()).square().mean()
            opt.zero_grad()
            loss.backward()
            opt.step()
            history.append(loss)
    """
    edit = "append(loss)", "append(loss.detach())"
    assert judge(program, *edit)[1].endswith("and so are the gradients")
    [verdict] = judge(program, *edit, "opt.step()", "net[0].bias.grad *= 2; opt.step()")
    assert verdict == "it changes the gradients that an optimizer applies in its step 1"
