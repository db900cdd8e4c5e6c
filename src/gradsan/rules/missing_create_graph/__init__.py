from gradsan.findings.rule import Rule

RULE = Rule("missing-create-graph", precedence=150, kinds=("no-create-graph", "first-order"))
