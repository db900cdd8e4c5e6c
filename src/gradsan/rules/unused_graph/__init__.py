from gradsan.findings.rule import Rule

RULE = Rule(
    "unused-graph",
    precedence=200,
    kinds=("forward", "statement", "shared", "estimate"),
    preserves_results=True,
)
