from gradsan.findings.rule import Rule
from gradsan.semantics.cuts import CUTS

RULE = Rule(
    "cut-gradient",
    precedence=20,
    kinds=(
        *CUTS,
        "frozen",
        "frozen-input",
        "still-frozen",
        "copied",
        "module-flag",
        "constant",
        "never-asked",
        "too-late",
        "unused",
        "unknown",
        "frozen-output",
        "idle",
        "memory",
        "withheld",
        "untraced",
    ),
    explains=("lost-update", "dead-gradient", "unused-loss", "needless-grad", "unused-graph"),
)
