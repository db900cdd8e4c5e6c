"""The layout of an answer to "why"."""

from gradsan.findings.model import Answer, Location, Parameter
from gradsan.output.why import render_answers


def hop(line, source="x = f(x)", **fields):
    return Location("train.py", line, source=f"    {source}", **fields)


def rendered(*answers, colour=False):
    return render_answers(answers, [p.name for a in answers for p in a.parameters], colour)


def test_state_evidence_and_path():
    cut = Parameter("net.body.weight", "no-gradient", since=41, trained_until=40, looks=12)
    path = (
        hop(12, "loss.backward()"),
        hop(7, "h = h.detach()", role="break", label="detached"),
        hop(6, "h = self.body(x)", label="linear"),
    )
    assert rendered(Answer((cut,), "it is cut off", path, ("remove it",))).splitlines() == [
        "net.body.weight: no-gradient, seen since step 41",
        "  it is cut off",
        "  evidence: last seen to train in step 40; looked at in 12 of the steps",
        "  path from the loss:",
        "    train.py:12  loss.backward()",
        "  > train.py:7   h = h.detach()",
        "                 ^ it breaks here: detached",
        "    train.py:6   h = self.body(x)  [linear]",
        "  help: remove it",
    ]


def test_300_tensors_fit_a_screen_or_two_with_the_odd_one_first():
    def answer(layer, state):
        parameters = tuple(Parameter(f"net.layers.{layer}.w{i}", state, 1) for i in range(6))
        path = [hop(line, role="break" * (line == 20 and state != "trained")) for line in range(40)]
        return Answer(parameters, "so it is", tuple(path))

    text = rendered(*(answer(i, "no-gradient" if i == 31 else "trained") for i in range(50)))
    assert text.startswith("net.layers.31.* (6 tensors): no-gradient")
    assert "> train.py:20" in text and "... 14 lines ..." in text
    assert text.endswith("net.layers.{1-30,32-49}.* (288 tensors): trained, seen since step 1")
    assert len(text.splitlines()) < 40


def test_the_users_text_cannot_steer_the_terminal():
    odd = "\x1b[2J"
    place = Location(odd, 1, source=odd, label=odd, role="break")
    answer = Answer((Parameter(odd, "not-updated", reason=f"{odd}!"),), odd, (place,), (odd,))
    assert odd not in rendered(answer, colour=True)
    assert rendered(answer).count("\\x1b[2J") == 7
