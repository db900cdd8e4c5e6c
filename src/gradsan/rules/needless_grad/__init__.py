from gradsan.findings.rule import Rule

RULE = Rule(
    "needless-grad", precedence=170, kinds=("tensor", "parameter", "part"), preserves_results=True
)
