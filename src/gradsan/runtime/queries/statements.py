"""An account as the report has it."""

from gradsan.findings.model import Parameter
from gradsan.runtime.facts.accounts import Obstacle, ParameterAccount


def reason(account: ParameterAccount) -> str:
    evidence = account.evidence
    if evidence.obstacle is Obstacle.UNMOVED and evidence.rate:
        return f"a step at the rate {evidence.rate:.2g} leaves it as it was"
    return evidence.obstacle.value


def statement(account: ParameterAccount) -> Parameter:
    evidence = account.evidence
    update = evidence.update
    if update is None and account.state == "trained":  # An update by hand is not always measured.
        update = next((look.update for look in account.history[:-6:-1] if look.update), None)
    return Parameter(
        account.name,
        account.state,
        None if account.state == "unknown" else account.since or None,
        reason(account),
        account.trained_until,
        account.elements,
        account.site.location() if account.site else None,
        account.looks,
        evidence.gradient_norm,
        update,
        tuple(account.history),
    )
