from gradsan.findings.rule import Rule

RULE = Rule("unregistered-tensor", precedence=220, kinds=("conversion", "checkpoint"))
