from gradsan.findings.rule import Rule

RULE = Rule("inference-tensor", precedence=60, kinds=("made", "unknown"))
