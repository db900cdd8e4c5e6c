from gradsan.findings.rule import Rule

RULE = Rule("slice-fill", precedence=160, kinds=("slices",), preserves_results=True)
