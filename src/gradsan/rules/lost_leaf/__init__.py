from gradsan.findings.rule import Rule

RULE = Rule(
    "lost-leaf",
    precedence=10,
    kinds=(
        "replaced",
        "converted",
        "rebound",
        "abandoned",
        "derived",
        "sibling",
        "flag",
        "assigned",
        "unknown",
    ),
    explains=("lost-update", "needless-grad"),
)
