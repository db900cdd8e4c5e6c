from gradsan.findings.rule import Rule

RULE = Rule(
    "uncleared-grad", precedence=130, kinds=("reapplied", "leftover"), explains=("nan-grad",)
)
