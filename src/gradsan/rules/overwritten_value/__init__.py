from gradsan.findings.rule import Rule

RULE = Rule(
    "overwritten-value",
    precedence=100,
    kinds=("write", "module", "step", "broadcast", "data", "numpy", "numpy-input", "unknown"),
)
