from gradsan.findings.rule import Rule

RULE = Rule("leaf-write", precedence=30, kinds=("buffer", "module", "update", "write"))
