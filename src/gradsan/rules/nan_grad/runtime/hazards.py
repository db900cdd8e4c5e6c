"""What is wrong with an operation's argument when finite values give one that is not."""

from dataclasses import dataclass, replace

from gradsan.runtime.facts.records import Op


@dataclass(frozen=True)
class Flaw:
    kind: str  # Of the finding. Only a "singular" one is mended by a margin.
    text: str  # It follows the argument's name.
    advice: str  # `{}` stands for the code,
    code: str = ""  # in which it stands for the argument, or for nothing if that has no name.
    stays_huge: bool = False  # With a margin, the result is finite and no more than that.

    @property
    def is_beside_one(self) -> bool:
        return "1 + 1e-" in self.code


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


_MARGIN, _FLOOR = "{} + 1e-8", "{}.clamp(min=1e-8)"
_LATE = "a mask or a clamp on the result comes too late"
_ZERO = Flaw(
    "singular",
    "is 0",
    "if 0 can rightly occur, as for an empty mask or a constant input, add a margin to it, {}; if "
    "not, mend what gives it",
    _MARGIN,
)
_NEAR_ZERO = replace(_ZERO, text="is 0, or too near it")
_POLE = replace(
    _NEAR_ZERO,
    advice="leave those entries out beforehand, or mend what gives them; a margin, {}, makes the "
    "result finite but huge, so it serves only if something bounds that",
    stays_huge=True,
)
_SLOPE = "reaches 0, where the slope is infinite"
_ROOT = Flaw("singular", _SLOPE, f"add a margin under the root, {{}}; {_LATE}", _MARGIN)
_POWER = Flaw("singular", _SLOPE, f"add a margin to the base, {{}}; {_LATE}", _MARGIN)
_NEGATIVE = Flaw(
    "undefined",
    "is negative",
    "if only rounding takes it below 0, clamp it, {}; if it is a free output, such as a variance, "
    "make it positive with `softplus` or `exp`",
    _FLOOR,
)
_NEGATIVE_BASE = replace(
    _NEGATIVE,
    advice="if negative values mean nothing here, clamp it, {}; if they do, take the power of its "
    "`abs()` with such a margin, and multiply by its `sign()`",
)
_AT_ONE = Flaw(
    "singular",
    "reaches ±1, where the slope is infinite",
    "clamp it just inside the ends, {}; a clamp to ±1 itself is not enough",
    "{}.clamp(-1 + 1e-6, 1 - 1e-6)",
)
_BEYOND_ONE = replace(
    _AT_ONE,
    text="lies outside -1 to 1",
    advice="if only rounding takes it there, clamp it just inside the ends, {}; if it is further "
    "out, normalise what it is computed from",
)
_TOO_LARGE = Flaw(
    "overflow",
    "is too large",
    "if the result is then normalised or goes into a logarithm, use `softmax`, `logsumexp` or "
    "`softplus`; if not, check the formula of the exponent, and bound it if it is right, {}",
    "{}.clamp(max=10)",
)
_LOG = Hazard(_ZERO, _NEGATIVE, _NEAR_ZERO)
_ABOVE_ONE = "clamp it just above 1, {}", "{}.clamp(min=1 + 1e-6)"
_ABOVE_MINUS_ONE = "clamp it just above -1, {}", "{}.clamp(min=-1 + 1e-6)"
_SINGLE = Flaw(
    "undefined",
    "has too few elements along that dimension, or is too large",
    "leave out groups of one element, or pass `correction=0`",
)
_WITHOUT_VECTORS = (
    "if they serve only for a function of the matrix, such as its root or inverse, compute that "
    "without them, by Newton-Schulz steps or `torch.linalg.solve`"
)
# The backward divides by the gaps only if the loss uses the vectors.
_EQUAL_EIGENVALUES = Flaw(
    "undefined",
    "has two equal eigenvalues, where its eigenvectors have no derivative",
    "if the loss needs the vectors, part the eigenvalues by adding a small diagonal of unequal "
    f"entries, which a multiple of the identity does not do; {_WITHOUT_VECTORS}",
)
_EQUAL_SINGULAR_VALUES = Flaw(
    "undefined",
    "has singular values that are equal or 0, where its vectors have no derivative",
    "if the loss needs the vectors, part the values by adding a little noise to the matrix, as "
    f"from `torch.randn_like`; {_WITHOUT_VECTORS}",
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
        nan=Flaw("undefined", "is below 1", *_ABOVE_ONE),
        slope=Flaw("undefined", "reaches 1, where the slope is infinite", *_ABOVE_ONE),
    ),
    "sqrt": Hazard(None, _NEGATIVE, _ROOT),
    "rsqrt": Hazard(_ZERO, _NEGATIVE, _NEAR_ZERO),
    "log": _LOG,
    "log2": _LOG,
    "log10": _LOG,
    "log1p": Hazard(
        Flaw("undefined", "is -1", *_ABOVE_MINUS_ONE),
        Flaw("undefined", "is below -1", *_ABOVE_MINUS_ONE),
    ),
    "pow": Hazard(_NEAR_ZERO, _NEGATIVE_BASE, _POWER, "the base"),
    "atan2": Hazard(
        slope=Flaw(
            "undefined",
            "is at the origin, where the angle has no slope",
            "move it off the origin: give the second argument a margin, {}",
            _MARGIN,
        ),
        role="the point",
        slot=-1,
    ),
    "std": Hazard(
        nan=_SINGLE,
        slope=Flaw(
            "undefined",
            "has no spread",
            "take `var` in its place, add a margin, and then take the root",
        ),
    ),
    "div": Hazard(_POLE, _ZERO, _NEAR_ZERO, "the divisor", 1),
    "reciprocal": Hazard(_POLE, None, _NEAR_ZERO, "the divisor"),
    "exp": Hazard(_TOO_LARGE),
    "expm1": Hazard(_TOO_LARGE),
    "sinh": Hazard(_TOO_LARGE),
    "cosh": Hazard(_TOO_LARGE),
    "var": Hazard(nan=_SINGLE),
    "linalg_eigh": Hazard(slope=_EQUAL_EIGENVALUES, role="the matrix"),
    "linalg_svd": Hazard(slope=_EQUAL_SINGULAR_VALUES, role="the matrix"),
    "logdet": Hazard(_DEGENERATE, _DEGENERATE, role="the matrix"),
}
_SPELLINGS = {"__rdiv__": "reciprocal", "__rpow__": "pow"}


def name_of(op: Op) -> str:
    return _SPELLINGS.get(op.name, op.does.removeprefix("special_"))


def is_harmless_power(exponent: float | None) -> bool:
    return exponent is not None and exponent >= 1 and exponent % 1 == 0
