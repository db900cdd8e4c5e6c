from gradsan.findings.rule import Rule

RULE = Rule("legacy-api", precedence=230)
