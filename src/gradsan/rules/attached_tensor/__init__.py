from gradsan.findings.rule import Rule

RULE = Rule("attached-tensor", precedence=70, kinds=("stored", "returned", "direct"))
