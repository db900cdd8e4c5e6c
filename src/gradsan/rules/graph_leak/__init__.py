from gradsan.findings.rule import Rule

RULE = Rule(
    "graph-leak",
    precedence=140,
    kinds=(
        "container",
        "chain",
        "state",
        "weights",
        "container-in-loss",
        "container-no-backward",
        "chain-no-backward",
        "shared-no-backward",
        "create-graph",
        "context",
        "pack-hook",
        "attribute",
        "tensor-hook",
        "copies",
    ),
    explains=("needless-grad", "unused-graph"),
    preserves_results=True,
)
