from gradsan.findings.rule import Rule

RULE = Rule(
    "stale-graph",
    precedence=90,
    kinds=(
        "carried",
        "stored",
        "buffer",
        "kept",
        "total",
        "collected",
        "computed-once",
        "snapshot",
        "constant",
        "undetached",
        "updated",
        "twice",
        "two-passes",
        "unknown",
    ),
)
