"""What a rule declares about itself."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rule:
    name: str
    precedence: (
        int  # Of two accounts of one crash, the lower number stands. It is listed first too.
    )
    kinds: tuple[str, ...] = ()  # Its run-time forms. On one subject, the earlier kind stands.
    explains: tuple[str, ...] = ()  # Rules whose findings can be mere symptoms of this one's.
    preserves_results: bool = False  # Its repair saves memory or time, and computes the same.
