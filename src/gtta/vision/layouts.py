"""The order of an image's axes, as letters: Channels, Depth, Height and Width."""

from collections.abc import Sequence

from gtta.core.arrays import namespace
from gtta.core.types import Array

LAYOUTS = (
    *("channels_first", "channels_last"),
    *("CHW", "HWC", "HW", "CDHW", "CHWD", "DHWC", "HWDC", "DHW", "HWD"),
)
_FEW = 4  # an axis no longer than this may hold channels


def find_layout(shape: Sequence[int], asked: str | None, torch_like: bool) -> str:
    """The letters for one image of the given shape."""
    if asked and asked.isupper():
        if len(asked) != len(shape):
            raise ValueError(wrong_axes(shape, asked))
        return asked
    if len(shape) == 2 and not asked:
        return "HW"
    if len(shape) not in (3, 4):
        raise ValueError(wrong_axes(shape, "HWC" if asked == "channels_last" else "CHW"))
    first, last = shape[0] <= _FEW, shape[-1] <= _FEW
    if not asked and first == last and not torch_like:
        raise ValueError(
            f"Each image has shape {tuple(shape)}, which does not show where its channels are. "
            "Pass layout='channels_first' or layout='channels_last'."
        )
    is_last = asked == "channels_last" if asked else last and not first
    space = shape[:-1] if is_last else shape[1:]
    # A volume's slices are square more often than not.
    letters = "HW" if len(space) == 2 else "HWD" if space[0] == space[1] != space[2] else "DHW"
    return f"{letters}C" if is_last else f"C{letters}"


def wrong_axes(shape: Sequence[int], layout: str) -> str:
    return (
        f"Each input has shape {tuple(shape)}, but the layout of a batch is (N, "
        f"{', '.join(layout)}). One image needs a batch axis: pass X[None]."
    )


def to_standard(x: Array, layout: str) -> Array:
    """A batch in the given layout as (inputs, channels, [depth,] height, width)."""
    if "C" not in layout:
        x, layout = x[:, None], f"C{layout}"
    order = [1 + layout.index(letter) for letter in "CDHW" if letter in layout]
    return namespace(x).permute_dims(x, (0, *order))


def from_standard(x: Array, layout: str) -> Array:
    if "C" not in layout:
        x = x[:, 0]
    standard = [letter for letter in "CDHW" if letter in layout]
    return namespace(x).permute_dims(x, (0, *(1 + standard.index(letter) for letter in layout)))
