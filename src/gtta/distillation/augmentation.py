"""Student augmentation: the changes of an input under which its answer should hold."""

from dataclasses import replace

from gtta.core.plan import Mixture
from gtta.core.view import Plain, View
from gtta.views.chain import chained


def without_repairs(mixture: Mixture) -> Mixture:
    def stripped(view: View) -> View:
        return chained(*(part for part in view.parts if not part.repairs))

    return Mixture(tuple(replace(step, view=stripped(step.view)) for step in mixture.steps))


def student_augmentations(mixture: Mixture) -> list[View]:
    """A student will meet inputs unrepaired and at their own size, so it is trained on them so."""
    parts = (step.view.parts for step in without_repairs(mixture).steps)
    views = (chained(*(part for part in own if not part.resizes)) for own in parts)
    return list(dict.fromkeys([Plain(), *views]))
