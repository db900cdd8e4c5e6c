from gradsan.findings.rule import Rule

RULE = Rule("unused-loss", precedence=190, kinds=("part",))
