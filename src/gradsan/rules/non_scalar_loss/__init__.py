from gradsan.findings.rule import Rule

RULE = Rule("non-scalar-loss", precedence=80, kinds=("shape",))
REDUCE = (
    "reduce it: with `.mean()` if the step is not to grow with the number of elements, as for a "
    "batch's losses; with `.sum()` if each is to give its whole gradient"
)
