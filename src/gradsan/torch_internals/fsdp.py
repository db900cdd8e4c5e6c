"""The private names of FSDP, in both its versions."""

import os
import sys
from collections.abc import Iterator
from typing import Any

from torch import Tensor

from gradsan import torch_internals as internals

FLAT = "torch.distributed.fsdp._flat_param"
PER_PARAMETER = "torch.distributed.fsdp._fully_shard._fsdp_param"
# A class of each module; its method that shards a parameter; and the one that gathers it.
FLAT_METHODS = "FlatParamHandle", "_init_flat_param_and_metadata", "_use_unsharded_views"
PER_PARAMETER_METHODS = "FSDPParam", "_init_sharded_param", "to_unsharded"


def folder() -> str:
    return os.path.dirname(sys.modules["torch.distributed.fsdp"].__file__ or "") + os.sep


def trained_in(handle: Any) -> list[Tensor]:
    """What an optimizer would hold of the first FSDP's unit, for each parameter."""
    flat = handle.flat_param
    return list(flat._params or [flat] * len(flat._param_infos))


def views_of(handle: Any) -> Iterator[Tensor]:
    """What its modules have in the place of each, from the forward to the backward."""
    for name, module, _ in handle.flat_param._param_infos:
        yield internals.own_parameters(module).get(name, vars(module).get(name))


def pieces(leaf: Tensor) -> list[Tensor | None]:
    """If this is a flat parameter, the original for each piece that the forward splits it into."""
    originals = iter(getattr(leaf, "_params", None) or ())
    gaps = getattr(leaf, "_is_padding_mask", ())
    found = [None if gap else next(originals, None) for gap in gaps]
    return found if any(piece is not None for piece in found) else []


def shard_of(parameter: Any) -> Tensor:
    return parameter.sharded_param  # type: ignore[no-any-return]


def whole_of(parameter: Any) -> Tensor:
    return parameter._unsharded_param  # type: ignore[no-any-return]
