"""CUDA's rules on a machine without it: tensors stay in main memory, but know their device.

Mixing devices, or reading a device's tensor as numpy, fails as it would there. This says nothing of
CUDA's own kernels, memory or speed, and it does not see into backward passes.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to", "grad"}


def _holder(tensor):
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def _is_there(tensor):
    return getattr(_holder(tensor), "is_there", False)


def _is_known(tensor):
    """A sparse tensor that a backward pass has cached was made out of sight."""
    return tensor.layout == torch.strided or hasattr(tensor, "is_there")


def _marked(result, there):
    for tensor in tree_leaves(result):
        if isinstance(tensor, torch.Tensor):
            _holder(tensor).is_there = there
    return result


def _moved(tensor, *arguments, **options):
    there, dtype = _is_there(tensor), tensor.dtype
    for argument in (*arguments, *options.values()):
        if isinstance(argument, torch.Tensor):
            there, dtype = _is_there(argument), argument.dtype
        elif isinstance(argument, torch.dtype):
            dtype = argument
        elif isinstance(argument, str | torch.device):
            there = torch.device(argument).type == "cuda"
    return _marked(tensor.to(dtype, copy=there != _is_there(tensor)), there)


class PretendCuda(TorchFunctionMode):
    transfers = 0
    reads = 0  # of a device's values by Python, such as `tolist` or `if`

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, kwargs or {}
        if func == torch.Tensor.device.__get__:
            return torch.device("cuda" if _is_there(args[0]) else "cpu")
        if name in ("to", "cpu"):
            moved = _moved(*args, *["cpu"] * (name == "cpu"), **kwargs)
            self.transfers += _is_there(moved) != _is_there(args[0])
            return moved
        if kwargs.get("device") is not None:
            there = torch.device(kwargs["device"]).type == "cuda"
            result = func(*args, **kwargs | {"device": "cpu"})
            return _marked(result.clone() if there else result, there)
        tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
        tensors = list(filter(_is_known, tensors))
        if not any(map(_is_there, tensors)):
            return func(*args, **kwargs)
        self.reads += name in ("tolist", "item", "__bool__", "__int__", "__float__", "__index__")
        if name in ("numpy", "__array__"):
            raise TypeError("a CUDA tensor cannot be read as numpy")
        if name in ("__getitem__", "__setitem__") and _is_there(args[0]):
            tensors = [t for t in args[2:] if isinstance(t, torch.Tensor)]
        if name not in _MAY_MIX and any(t.dim() and not _is_there(t) for t in tensors):
            raise RuntimeError(f"{name} got tensors on two devices")
        result = func(*args, **kwargs)
        return result if name == "copy_" else _marked(result, True)
