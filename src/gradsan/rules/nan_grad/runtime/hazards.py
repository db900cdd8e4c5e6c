"""What is wrong with an operation's argument when finite values give one that is not."""

from dataclasses import dataclass, replace

from gradsan.runtime.facts.records import Op


@dataclass(frozen=True)
class Flaw:
    kind: str  # Of the finding. Only a "singular" one is mended by a margin.
    text: str  # It follows the argument's name.
    advice: str


@dataclass(frozen=True)
class Hazard:
    infinite: Flaw | None = None  # If its result is infinite,
    nan: Flaw | None = None  # or NaN,
    slope: Flaw | None = None  # or finite, and only its gradient is not.
    role: str = "the argument"
    slot: int = 0

    @property
    def likeliest(self) -> Flaw | None:
        return self.slope or self.infinite or self.nan


_MARGIN = "add a small constant to it, such as `1e-8`"
_INSIDE = "clamp it just inside the ends, such as to ±(1 - 1e-6)"
_ZERO = Flaw("singular", "is 0", _MARGIN)
_NEAR_ZERO = Flaw("singular", "is 0, or too near it", _MARGIN)
_STEEP = Flaw("singular", "reaches 0, where the slope is infinite", _MARGIN)
_NEGATIVE = Flaw(
    "undefined",
    "is negative",
    "make it positive with `softplus` or `exp`, or if only rounding takes it below 0, with "
    "`.clamp(min=1e-8)`",
)
_AT_ONE = Flaw("singular", "reaches ±1, where the slope is infinite", _INSIDE)
_BEYOND_ONE = Flaw("singular", "lies outside -1 to 1", _INSIDE)
_TOO_LARGE = Flaw(
    "overflow", "is too large", "bound it, or use `softmax`, `logsumexp` or `softplus`"
)
_STABLE = f"{_MARGIN}, or use `log_softmax` or `logsigmoid`"
_LOG = Hazard(replace(_ZERO, advice=_STABLE), _NEGATIVE, replace(_NEAR_ZERO, advice=_STABLE))
_ABOVE_ONE = "clamp it just above 1"
_ABOVE_MINUS_ONE = "clamp it just above -1, or use `softplus`"
_SINGLE = Flaw(
    "undefined",
    "has too few elements along that dimension, or is too large",
    "leave out groups of one element, or pass `correction=0`",
)
_REPEATED = Flaw(
    "undefined",
    "has two equal eigenvalues or singular values, where its vectors have no derivative",
    "use only the values, as `eigvalsh` and `svdvals` do, or part them by adding a small diagonal "
    "of unequal entries",
)
_DEGENERATE = Flaw(
    "undefined",
    "is singular or has a negative determinant",
    "add a small multiple of the identity, or use `slogdet`",
)

# The likeliest to be at fault come first.
HAZARDS = {
    "acos": Hazard(None, _BEYOND_ONE, _AT_ONE),
    "asin": Hazard(None, _BEYOND_ONE, _AT_ONE),
    "atanh": Hazard(_AT_ONE, _BEYOND_ONE, _AT_ONE),
    "acosh": Hazard(
        nan=Flaw("undefined", "is below 1", _ABOVE_ONE),
        slope=Flaw("undefined", "reaches 1, where the slope is infinite", _ABOVE_ONE),
    ),
    "sqrt": Hazard(None, _NEGATIVE, _STEEP),
    "rsqrt": Hazard(_ZERO, _NEGATIVE, _NEAR_ZERO),
    "log": _LOG,
    "log2": _LOG,
    "log10": _LOG,
    "log1p": Hazard(
        Flaw("undefined", "is -1", _ABOVE_MINUS_ONE),
        Flaw("undefined", "is below -1", _ABOVE_MINUS_ONE),
    ),
    "pow": Hazard(_NEAR_ZERO, _NEGATIVE, _STEEP, "the base"),
    "atan2": Hazard(
        slope=Flaw("undefined", "is at the origin, where the angle has no slope", _MARGIN),
        role="the point",
        slot=-1,
    ),
    "std": Hazard(
        nan=_SINGLE,
        slope=Flaw("undefined", "has no spread", "use `(var + 1e-8).sqrt()`"),
    ),
    "div": Hazard(_NEAR_ZERO, _ZERO, _NEAR_ZERO, "the divisor", 1),
    "reciprocal": Hazard(_NEAR_ZERO, None, _NEAR_ZERO, "the divisor"),
    "exp": Hazard(_TOO_LARGE),
    "expm1": Hazard(_TOO_LARGE),
    "sinh": Hazard(_TOO_LARGE),
    "cosh": Hazard(_TOO_LARGE),
    "var": Hazard(nan=_SINGLE),
    "linalg_eigh": Hazard(slope=_REPEATED, role="the matrix"),
    "linalg_svd": Hazard(slope=_REPEATED, role="the matrix"),
    "logdet": Hazard(_DEGENERATE, _DEGENERATE, role="the matrix"),
}
_SPELLINGS = {"__rdiv__": "reciprocal", "__rpow__": "pow"}


def name_of(op: Op) -> str:
    return _SPELLINGS.get(op.name, op.does.removeprefix("special_"))


def is_harmless_power(exponent: float | None) -> bool:
    return exponent is not None and exponent >= 1 and exponent % 1 == 0
