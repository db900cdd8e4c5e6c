from gradsan.findings.rule import Rule

RULE = Rule("resize-in-graph", precedence=50, kinds=("stored", "buffer", "reshape"))
