"""One finding for each cause, whatever the order of the claims and the rules selected."""

from hypothesis import given, settings
from hypothesis import strategies as st

from gradsan.findings.arbiter import Arbiter
from gradsan.findings.claims import Claim
from gradsan.findings.model import SEVERITIES, Finding, Location
from gradsan.findings.rule import Rule
from gradsan.findings.settings import Settings

RULES = {
    "cause": Rule("cause", 1, kinds=("first", "second"), explains=("symptom",)),
    "symptom": Rule("symptom", 2),
    "other": Rule("other", 3),
}


def claim(rule, line, severity="warning", kind="", **fields):
    return Claim(Finding(rule, severity, "", Location("a.py", line), kind=kind), **fields)


def hearing(*claims, **chosen):
    arbiter = Arbiter(RULES, Settings(**chosen))
    arbiter.hear(claims)
    return arbiter


def lines(findings):
    return [finding.cause.line for finding in findings]


def test_a_symptom_is_folded_only_into_its_cause_on_a_shared_subject():
    arbiter = hearing(
        claim("cause", 1, covers={"w"}),
        claim("symptom", 2, subjects={"w", "b"}),
        claim("symptom", 3, subjects={"b"}),
        claim("other", 4, subjects={"w"}),
    )
    assert lines(arbiter.decide()) == [1, 3, 4]


def test_a_note_hides_a_note_and_no_alarm():
    cause = claim("cause", 1, "note", covers={"w"})
    symptoms = [claim("symptom", n, s, subjects={"w"}) for n, s in ((2, "note"), (3, "warning"))]
    assert lines(hearing(cause, *symptoms).decide()) == [3, 1]


def test_a_crash_has_one_cause():
    rivals = [claim(rule, n, "error", exclusive={"crash"}) for n, rule in enumerate(RULES)]
    assert lines(hearing(*reversed(rivals)).decide()) == [0]


def test_of_one_rule_on_one_subject_the_earlier_kind_stands():
    both = {"subjects": {"w"}, "covers": {"w"}}
    claims = claim("cause", 1, kind="second", **both), claim("cause", 2, kind="first", **both)
    assert lines(hearing(*claims).decide()) == [2]


def test_a_symptom_waits_for_a_suspicion_and_comes_up_if_that_is_disproved():
    holds = [True]
    suspicion = claim("cause", 1, covers={"w"}, holds=lambda: holds[0])
    arbiter = hearing(suspicion, claim("symptom", 2, subjects={"w"}))
    assert (arbiter.decide(), arbiter.suspicions()) == ([], [suspicion])
    holds[0] = False
    assert lines(arbiter.decide()) == [2]


def test_a_suspicion_counts_at_the_end_if_it_is_proven_and_the_run_was_not_cut_short():
    def final(proven, cut_short):
        suspicion = claim("cause", 1, covers={"w"}, holds=lambda: True, proven=lambda: proven)
        arbiter = hearing(suspicion, claim("symptom", 2, subjects={"w"}))
        if cut_short:
            arbiter.drop_suspicions()
        return lines(arbiter.decide(final=True))

    assert (final(True, False), final(False, False), final(True, True)) == ([1], [2], [2])


def test_a_cause_is_said_once_unless_it_turns_out_graver():
    arbiter, said = hearing(), []
    for severity in ("note", "note", "error", "warning"):
        arbiter.hear([claim("other", 1, severity)])
        said += [finding.severity for finding in arbiter.decide()]
    assert said == ["note", "error"]


subjects = st.frozensets(st.sampled_from("abc"), max_size=2)
claims = st.lists(
    st.builds(
        claim,
        st.sampled_from(list(RULES)),
        st.integers(1, 5),
        st.sampled_from(SEVERITIES),
        subjects=subjects,
        covers=subjects,
        exclusive=st.frozensets(st.just("crash")),
        time=st.integers(0, 2),
    ),
    max_size=8,
)


@settings(derandomize=True, deadline=None, database=None)
@given(claims, st.randoms(), st.sampled_from(list(RULES)))
def test_neither_order_nor_selection_changes_another_verdict(heard, random, rule):
    found = hearing(*heard).decide(final=True)
    random.shuffle(heard)
    assert hearing(*heard).decide(final=True) == found
    ignored, selected = hearing(*heard, ignore=(rule,)), hearing(*heard, select=(rule,))
    assert ignored.decide(final=True) == [f for f in found if f.rule != rule]
    assert selected.decide(final=True) == [f for f in found if f.rule == rule]
