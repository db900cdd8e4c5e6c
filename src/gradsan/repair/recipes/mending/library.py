"""What of NumPy and `math` torch can do in just the same way. All else gets no edit."""

from typing import NamedTuple

_SAME = """
abs arccos arccosh arcsin arcsinh arctan arctanh acos acosh asin asinh atan atanh cos cosh sin sinh
tan tanh exp exp2 expm1 log log2 log10 log1p sqrt square reciprocal negative erf erfc lgamma
deg2rad rad2deg real imag angle conj sinc sum mean prod cumsum cumprod nansum nanmean amax amin
std var diff roll reshape ravel squeeze swapaxes moveaxis tile trace diag tril triu stack hstack
vstack zeros_like ones_like pow
linalg.norm linalg.inv linalg.pinv linalg.det linalg.cholesky linalg.eigvalsh linalg.matrix_power
fft.fft fft.ifft fft.rfft fft.irfft fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftshift
"""
# Each of their arguments but a string must be a tensor.
_OF_TENSORS = """
maximum minimum hypot arctan2 atan2 logaddexp add subtract multiply divide matmul outer inner kron
einsum where linalg.solve
"""
_RENAMED = {
    "absolute": "abs",
    "fabs": "abs",
    "power": "pow",
    "clip": "clamp",
    "concatenate": "cat",
    "max": "amax",
    "min": "amin",
    "expand_dims": "unsqueeze",
    "radians": "deg2rad",
    "degrees": "rad2deg",
}
_KEYWORDS = {"axis": "dim", "axes": "dim", "keepdims": "keepdim", "ddof": "correction"}
_KEYWORDS |= {"a_min": "min", "a_max": "max"} | {x: x for x in ("min", "max", "ord", "n", "norm")}
_METHODS = "sum mean prod cumsum std var max min clip reshape ravel squeeze trace conj dot swapaxes"


class Translation(NamedTuple):
    name: str
    of_tensors: bool = False

    def keyword(self, name: str | None) -> str | None:
        if self.name == "roll":
            return {"shift": "shifts", "axis": "dims"}.get(name or "")
        return _KEYWORDS.get(name or "")

    def additions(self, positional: int, keywords: set[str | None]) -> list[str] | None:
        """The arguments that give it NumPy's defaults; None if these do not carry over."""
        if self.name in ("std", "var"):
            return None if positional > 2 else ["correction=0"] * ("ddof" not in keywords)
        if self.name in ("cumsum", "cumprod") and positional < 2 and "axis" not in keywords:
            return None
        return None if self.name == "log" and positional > 1 else []


FUNCTIONS = (
    {name: Translation(name) for name in _SAME.split()}
    | {name: Translation(name, True) for name in _OF_TENSORS.split()}
    | {name: Translation(new) for name, new in _RENAMED.items()}
    | {"dot": Translation("matmul", True)}
)
METHODS = {name: FUNCTIONS[name] for name in _METHODS.split()} | {
    "copy": Translation("clone"),
    "flatten": Translation("flatten"),
}
ATTRIBUTES = ("T", "real", "imag")
MEASURES = ("shape", "ndim")
CONVERSIONS = ("array", "asarray", "ascontiguousarray", "float32", "float64")
JOINS = ("stack", "hstack", "vstack", "cat")
