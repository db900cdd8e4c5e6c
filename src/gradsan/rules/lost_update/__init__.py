from gradsan.findings.rule import Rule

RULE = Rule(
    "lost-update",
    precedence=120,
    kinds=(
        "wiped",
        "too-early",
        "no-step",
        "only-cleared",
        "remade",
        "container",
        "plain-tensor",
        "late",
        "thawed",
        "mixed-up",
        "omitted",
        "zero-rate",
        "rounded",
        "shared",
        "untraced",
    ),
    explains=("dead-gradient", "needless-grad"),
)
