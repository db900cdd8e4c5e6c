"""Where the bytes of a tensor or a module really lie."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from gradsan.torch_internals import _has_storage, local_part

_FLAT_COPIES = ("_local_shard", "_full_param_padded", "_full_prec_full_param_padded", "_mp_shard")


def dense_parts(tensor: Tensor) -> Iterator[Tensor]:
    """The tensors with a storage of their own that make it up. Call it `unobserved`."""
    tensor = local_part(tensor)
    kind: Any = type(tensor)
    if kind.__torch_dispatch__ is not Tensor.__torch_dispatch__:  # As a quantised weight.
        for inner in list(vars(tensor).values()):
            if isinstance(inner, Tensor) and inner is not tensor:
                yield from dense_parts(inner)
    elif tensor.is_sparse:
        plain = Tensor.detach(tensor)
        yield from (plain._indices(), plain._values())
    elif tensor.layout == torch.strided and _has_storage(tensor):
        if not nn.parameter.is_lazy(tensor):
            yield tensor


def own_buffers(module: nn.Module) -> list[Tensor]:
    table = vars(module).get("_buffers", {})
    return [value for _, value in list(table.items()) if isinstance(value, Tensor)]


def sharded_weights(module: nn.Module) -> Iterator[tuple[nn.Module, Tensor]]:
    """Both the shards and the gathered copies that FSDP keeps for this unit, each with the module
    that it serves. The modules themselves hold only one of the two at a time."""
    flat = getattr(vars(module).get("_handle"), "flat_param", None)
    if isinstance(flat, Tensor):
        copies = (flat, *map(vars(flat).get, _FLAT_COPIES))
        yield from ((module, tensor) for tensor in copies if isinstance(tensor, Tensor))
    if state_of := getattr(type(module), "_get_fsdp_state", None):
        state = vars(state_of(module))
        for group in state.get("_fsdp_param_groups") or [state.get("_fsdp_param_group")]:
            for each in getattr(group, "fsdp_params", ()):
                for name in ("sharded_param", "_unsharded_param"):
                    if isinstance(tensor := vars(each).get(name), Tensor):
                        yield each._module_info.module, tensor
