"""One figure of a report, and when it is drawn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gtta.report.evidence import Evidence


@dataclass(frozen=True)
class Plot:
    """A figure of a report. Of those with one name that suit, the last registered is used.

    Attributes:
        name: What `Report.plot` calls it.
        title: Its heading on the page.
        caption: How to read it.
        suits: Whether it can be drawn for this evidence.
        draw: Gives the figure.
        place: Plots are listed in rising order of this.
    """

    registers_as: ClassVar[str] = "plot"

    name: str
    title: str
    caption: str
    suits: Callable[["Evidence"], bool]
    draw: Callable[["Evidence"], "Figure"]
    place: int = 10
