from gradsan.findings.rule import Rule

RULE = Rule("host-copy", precedence=180, kinds=("factory",), preserves_results=True)
