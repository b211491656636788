"""Random splits that keep groups whole."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gtta.core.arrays import to_numpy
from gtta.core.errors import some
from gtta.core.types import Labels


def one_for_each(name: str, values: Labels, count: int) -> np.ndarray:
    array = to_numpy(values)
    if array.shape != (count,):
        raise ValueError(f"There are {count} inputs, but {name} has shape {array.shape}.")
    return array


def read_groups(groups: Labels | None, count: int) -> np.ndarray:
    """A code from 0 for each input's group. Without groups, each input is its own."""
    if groups is None:
        return np.arange(count)
    codes = pd.factorize(one_for_each("groups", groups, count))[0]
    if len(gaps := np.flatnonzero(codes < 0)):
        raise ValueError(f"groups is missing at inputs {some(gaps)}.")
    return codes


def read_weights(weights: Labels | None, count: int) -> np.ndarray | None:
    if weights is None:
        return None
    try:
        found = one_for_each("sample_weight", weights, count).astype(float)
    except TypeError as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from None
    if len(wrong := np.flatnonzero(~(np.isfinite(found) & (found >= 0)))):
        raise ValueError(f"sample_weight is missing, negative or infinite at inputs {some(wrong)}.")
    return found


def check_some_weight(weights: np.ndarray | None) -> None:
    if weights is not None and not weights.any():
        raise ValueError("sample_weight is zero for every input.")


def hold_out(
    count: int, groups: Labels | None, shares: Sequence[float], seed: int
) -> list[np.ndarray]:
    """The rows that stay, then those of each share. Half stay at least, so a share may be empty."""
    codes = read_groups(groups, count)
    sizes, parts = np.bincount(codes), np.zeros(codes.max() + 1, int)
    order = np.random.default_rng(seed).permutation(len(sizes))
    for part, share in enumerate(shares, 1):
        for group in order:
            taken, staying = sizes[parts == part].sum(), sizes[parts == 0].sum()
            nearer = not taken or taken + sizes[group] / 2 <= share * count
            if not parts[group] and nearer and staying - sizes[group] >= count / 2:
                parts[group] = part
            elif taken >= share * count:
                break
    return [np.flatnonzero(parts[codes] == part) for part in range(len(shares) + 1)]
