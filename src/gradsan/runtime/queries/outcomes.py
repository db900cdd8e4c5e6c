"""What the checks that start from the account share: who is meant to train, and the words."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from gradsan.findings.claims import Claim
from gradsan.findings.model import Finding
from gradsan.findings.names import folded
from gradsan.findings.words import listed
from gradsan.runtime.facts.accounts import ParameterAccount
from gradsan.runtime.facts.records import OptimizerRecord
from gradsan.runtime.queries.evidence import Evidence

ENOUGH_LOOKS = 4  # A zero gate has opened by then, and so has a warm-up that starts from 0.
Accounts = Sequence[ParameterAccount]


def by_optimizer(accounts: Iterable[ParameterAccount]) -> dict[OptimizerRecord, Accounts]:
    """Those that an optimizer has and that are not frozen: the program means them to train."""
    groups: dict[OptimizerRecord, list[ParameterAccount]] = {}
    for account in accounts:
        if account.optimizer and account.state not in ("frozen", "unknown"):
            groups.setdefault(account.optimizer, []).append(account)
    return dict(groups)


def nothing_trains(evidence: Evidence) -> bool:
    """In this job."""
    first = evidence.job.first_step
    accounts = evidence.accounts.live.values()
    return not any(a.state == "trained" and (a.trained_until or 0) >= first for a in accounts)


def patterns(evidence: Evidence, accounts: Accounts) -> list[str]:
    return folded((a.name for a in accounts), (a.name for a in evidence.accounts.all()))


def named(evidence: Evidence, accounts: Accounts) -> str:
    return listed(patterns(evidence, accounts))


def settling(evidence: Evidence, accounts: Accounts) -> str:
    """The command that follows the path to the first of them."""
    first = accounts[0]
    steps = ("--steps", str((first.since or 0) + 20)) if first.trained_until else ()
    return f"{evidence.command('why', *steps, first.name)} follows the path from the loss"


def suspicion(
    accounts: Accounts,
    ails: Callable[[ParameterAccount], bool],
    describe: Callable[[Accounts], Finding],
    fallback: bool = False,
) -> Claim:
    """It stands while any of them ails, and in the end speaks of those that still do."""
    leaves = {account.leaf for account in accounts if account.leaf}

    def revise(finding: Finding) -> Finding:
        left = [account for account in accounts if ails(account)]
        return replace(describe(left), rule=finding.rule, cause=finding.cause) if left else finding

    return Claim(
        describe(accounts),
        leaves,
        leaves,
        holds=lambda: any(map(ails, accounts)),
        revise=revise,
        fallback=fallback,
    )
