from gradsan.findings.rule import Rule

RULE = Rule(
    "graph-leak",
    precedence=140,
    kinds=(
        "container",
        "chain",
        "container-no-backward",
        "chain-no-backward",
        "shared-no-backward",
        "create-graph",
        "context",
    ),
    explains=("needless-grad", "unused-graph"),
    preserves_results=True,
)
