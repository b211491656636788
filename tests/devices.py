"""An accelerator, simulated on the host, and models to put on it that need no download."""

from collections import Counter

import numpy as np
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

_WAITS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "nonzero", "unique"}
_INDEXING = {"__getitem__", "__setitem__"}


def is_placed(tensor):
    return hasattr(tensor.untyped_storage(), "is_placed")


class Simulated(torch.overrides.TorchFunctionMode):
    """Stands for "mps": it has no doubles, and its tensors never mix with the host's.

    `counts` holds the uploads to it, and the waits for it, which every download is.
    """

    name = "mps"

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def put(self, module):
        with torch._C.DisableTorchFunction():
            for tensor in (*module.parameters(), *module.buffers()):
                tensor.untyped_storage().is_placed = True
        return module

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        leaves = tree_leaves((args, kwargs))
        tensors = [x for x in leaves if torch.is_tensor(x)]
        is_there = target = any(map(is_placed, tensors))
        on_host = [x for x in tensors if x.ndim and not is_placed(x)]
        on_host += [x for x in leaves if isinstance(x, np.ndarray) and x.ndim]
        if function == torch.Tensor.device.__get__:
            return torch.device(self.name if is_there else "cpu")
        if name in ("numpy", "__array__") and is_there:
            raise TypeError("can't convert mps device type tensor to numpy")
        if name in ("to", "cpu"):
            return self._moved(name, *args, **kwargs)
        if kwargs.get("device") is not None:
            target, kwargs["device"] = str(kwargs["device"]) != "cpu", "cpu"
            is_data = name in ("tensor", "as_tensor", "asarray")
            self.counts["uploads"] += is_data and target and not is_there
        elif name == "new_tensor":
            self.counts["uploads"] += is_there
        elif name in _INDEXING and is_placed(args[0]):
            keys = args[1] if isinstance(args[1], tuple) else [args[1]]
            self.counts["uploads"] += len(on_host) + sum(isinstance(x, list) for x in keys)
            self.counts["waits"] += any(getattr(x, "dtype", None) == torch.bool for x in keys)
        elif name == "copy_":
            target = is_placed(args[0])
            self.counts["uploads" if target else "waits"] += target != is_placed(args[1])
        elif is_there and on_host:
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")
        self.counts["waits"] += is_there and name in _WAITS
        return _marked(function(*args, **kwargs)) if target else function(*args, **kwargs)

    def _moved(self, name, tensor, *args, **kwargs):
        given = [*args, *kwargs.values()]
        dtypes = [
            getattr(x, "dtype", x) for x in given if isinstance(x, torch.dtype | torch.Tensor)
        ]
        places = [is_placed(x) for x in given if torch.is_tensor(x)] + [False] * (name == "cpu")
        places += [str(x) != "cpu" for x in given if isinstance(x, str | torch.device)]
        target = next(iter(places), is_placed(tensor))
        if target != is_placed(tensor):
            self.counts["uploads" if target else "waits"] += 1
            tensor = tensor.clone()
        tensor = tensor.to(
            *dtypes, memory_format=kwargs.get("memory_format", torch.preserve_format)
        )
        return _marked(tensor) if target else tensor


def _marked(result):
    for x in filter(torch.is_tensor, tree_leaves(result)):
        if x.dtype == torch.float64:
            raise TypeError("the MPS framework doesn't support float64")
        x.untyped_storage().is_placed = True
    return result


class Cuda:
    """The real one, with the same face. It counts nothing."""

    name, counts = "cuda", None

    def put(self, module):
        return module.cuda()

    def __enter__(self):
        self.flags = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
        self.flags.__enter__()

    def __exit__(self, *error):
        self.flags.__exit__(*error)


class Detector(nn.Module):
    """A box around the middle of each of its cells, with no step that waits for the device."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.head = nn.Conv2d(3, 5, 8, 8)

    def forward(self, images):
        cells = self.head(images)
        down, across = (8 * torch.arange(n, device=cells.device) + 4 for n in cells.shape[2:])
        middles = torch.stack(torch.meshgrid(across, down, indexing="xy")).flatten(1).T
        found = []
        for own in cells.flatten(2).mT.sigmoid():
            boxes = torch.cat([middles - 2 - own[:, :2], middles + 2 + own[:, 2:4]], 1)
            found.append({"boxes": boxes, "scores": own[:, 4], "labels": (own[:, 4] > 0.5).long()})
        return found
