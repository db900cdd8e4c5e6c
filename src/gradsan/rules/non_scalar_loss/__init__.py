from gradsan.findings.rule import Rule

RULE = Rule("non-scalar-loss", precedence=80, kinds=("shape",))
