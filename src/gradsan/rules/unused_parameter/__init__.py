from gradsan.findings.rule import Rule
from gradsan.semantics.cuts import CUTS

RULE = Rule("unused-parameter", precedence=110, kinds=(*CUTS, "dropped", "skipped", "unknown"))
