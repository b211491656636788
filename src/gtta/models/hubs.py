"""What models of timm and transformers share, whatever they take."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gtta.core.errors import require, some

if TYPE_CHECKING:
    from torch.nn import Module

Network = TypeVar("Network", bound="Module")
NO_CLASSES = "It gives features, and no classes. Name a checkpoint that was trained for a task."


def pretrained(kind: Any, name: str, weights: str | None) -> Any:
    """Load a transformers checkpoint, and refuse one whose head is untrained.

    Args:
        kind: The class to load it with, such as `AutoModelForSequenceClassification`.
        name: A name on the Hugging Face Hub, or a folder.
        weights: A safetensors file whose weights replace the checkpoint's, or None.

    Returns:
        The network. Pass it to `on_device` next.

    Raises:
        ValueError: If the checkpoint has no weights for its head, and `weights` is None.
    """
    network, found = kind.from_pretrained(name, output_loading_info=True)
    if weights is not None:
        require("safetensors.torch", "transformers").load_model(network, weights)
        return network
    # transformers fills in a missing head at random, and only logs that.
    head = {x for x, _ in network.named_parameters() if not x.startswith(network.base_model_prefix)}
    if lacking := sorted(head & set(found["missing_keys"])):
        raise ValueError(f"it has no weights for its head ({some(lacking, 2)}). {NO_CLASSES}")
    return network


def on_device(network: Network, device: str | None) -> Network:
    """Put a torch module in eval mode and move it, in place.

    Args:
        network: The module.
        device: Such as "cpu" or "cuda:1". None takes a CUDA GPU if there is one.

    Returns:
        The same module.
    """
    import torch

    return network.eval().to(device or ("cuda" if torch.cuda.is_available() else "cpu"))


def class_names(names: Sequence[str]) -> np.ndarray | None:
    """None for placeholders. A name that two classes share gets the number of each."""
    if all(name == f"LABEL_{place}" for place, name in enumerate(names)):
        return None
    counts = Counter(names)
    return np.array([n if counts[n] == 1 else f"{n} ({place})" for place, n in enumerate(names)])


def save_pretrained(model: Any, path: str) -> None:
    model.model.save_pretrained(path)
    model.processor.save_pretrained(path)
