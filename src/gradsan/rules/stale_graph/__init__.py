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
        "undetached-start",
        "updated",
        "twice",
        "two-passes",
        "unknown",
    ),
)
