from gradsan.findings.rule import Rule

RULE = Rule("view-write", precedence=40, kinds=("write", "module", "detach"))
