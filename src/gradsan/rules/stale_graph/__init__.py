from gradsan.findings.rule import Rule

RULE = Rule(
    "stale-graph",
    precedence=90,
    kinds=(
        "carried",
        "buffer",
        "total",
        "collected",
        "computed-once",
        "constant",
        "undetached",
        "two-passes",
        "unknown",
    ),
)
