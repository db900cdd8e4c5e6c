"""Symptoms in people's own words, the rules that may lie behind each, and what settles it."""

import re
from dataclasses import dataclass

_GRADIENT = r"\b(grads?|gradients?|backprop\w*)\b"
_WEIGHTS = r"\b(weights?|param\w*|bias(es)?|layers?|embeddings?|adapters?|lora|optimi[sz]er)\b"
_SCORE = r"\b(loss(es)?|accuracy|training|model|network|net)\b"
_MEMORY = r"\b(memory|mem|v?ram)\b"
_NOT = r"\b(not|no|never|nothing|cannot|stop\w*|fails?|(do|does|did|is|are|wo|ca)nt)\b"
_SAME = r"\b(stuck|constant|same|flat\w*|unchanged|frozen|plateau\w*|stall\w*|stagna\w*)\b"
_RISES = r"\b(grow|increas|ris[ei]|climb|creep|accumulat|up\b)"

_HEALTH = (
    "gradsan run --health SCRIPT",
    "shows which parameters trained, and which loss reaches them",
)
_WHY = "gradsan why PATTERN SCRIPT", "follows the loss to the parameters named, to where it breaks"


@dataclass(frozen=True)
class Symptom:
    name: str
    wordings: tuple[tuple[str, ...], ...]  # It is meant if all the patterns of one are found.
    rules: tuple[str, ...]  # The likeliest first.
    commands: tuple[tuple[str, str], ...]  # Each with what it does.


# Where a text fits several, the earlier one is the more specific.
SYMPTOMS = (
    Symptom(
        "A loss, gradient or weight is NaN or infinite",
        (
            (r"\b(nans?|infs?|infinite|infinity|non ?finite|not finite|not a number)\b",),
            (f"{_GRADIENT}|{_SCORE}|{_WEIGHTS}", r"\b(explod|explos|diverg|overflow|blows? up)"),
        ),
        ("nan-grad", "uncleared-grad", "misplaced-clip", "scaler-misuse"),
        (
            ("gradsan run SCRIPT", "names the operation that first made such a value"),
            ("gradsan run --health SCRIPT", "shows which parameters it reached, and since when"),
        ),
    ),
    Symptom(
        "Memory grows or runs out",
        (
            (r"\b(oom|outofmemory\w*|leak(s|ing)?)\b",),
            (_MEMORY, rf"{_RISES}|\b(out|full|fills?|usage|much|high|enough|explod\w*)\b"),
        ),
        ("graph-leak", "unused-graph", "needless-grad"),
        (
            (
                "gradsan run --memory SCRIPT",
                "shows what fills each device, by kind, module and line",
            ),
        ),
    ),
    Symptom(
        "A gradient is zero",
        ((_GRADIENT, r"\b(zeros?|zeroes|0|vanish\w*|dead)\b"), (r"\b(dead|dying) (relu|neuron)",)),
        ("dead-gradient", "cut-gradient", "lost-update"),
        (_WHY, _HEALTH),
    ),
    Symptom(
        "A gradient is None",
        ((_GRADIENT, rf"\b(none|null|missing|empty|without)\b|{_NOT}"),),
        ("cut-gradient", "lost-leaf", "missing-create-graph", "unused-loss", "unused-parameter"),
        (_WHY, _HEALTH),
    ),
    Symptom(
        "Weights do not change",
        ((_WEIGHTS, _SAME), (_WEIGHTS, _NOT, r"\b(updat|chang|mov|train|learn|step|work)")),
        ("lost-update", "cut-gradient", "dead-gradient", "lost-leaf"),
        (_WHY, _HEALTH),
    ),
    Symptom(
        "The loss does not go down",
        (
            (_SCORE, _SAME),
            (r"\bloss(es)?\b", rf"{_RISES}|\b(oscillat|fluctuat)"),
            (_SCORE, _NOT, r"\b(decreas|down|drop|fall|reduc|improv|increas|chang|mov|updat|work)"),
            (rf"{_NOT} (\w+ )?(learn|train|converg|overfit)|\blearns? nothing",),
        ),
        (
            "lost-update",
            "cut-gradient",
            "dead-gradient",
            "loss-input",
            "uncleared-grad",
            "lost-leaf",
            "unused-loss",
            "schedule-misuse",
            "wrong-mode",
            "wrong-backward",
        ),
        (_HEALTH, _WHY),
    ),
    Symptom(
        "Training is slow",
        ((rf"{_SCORE}|\b(backward|steps?|epochs?|iterations?)\b", r"\bslow"),),
        ("graph-leak", "slice-fill", "needless-grad", "unused-graph", "host-copy"),
        (("gradsan run SCRIPT", "ends with notes on the work that autograd does in vain"),),
    ),
)


def symptom_in(text: str) -> Symptom | None:
    words = " ".join(re.findall(r"\w+", re.sub("['\u2019]", "", text.lower())))
    for symptom in SYMPTOMS:
        if any(all(re.search(part, words) for part in parts) for parts in symptom.wordings):
            return symptom
    return None
