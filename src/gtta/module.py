"""A plan as a torch module, for an evaluation loop that was written for the plain model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from gtta.inputs.images import ImageSchema
from gtta.models import select_output

if TYPE_CHECKING:
    from gtta.api import GTTA


class TTAModule(torch.nn.Module):  # type: ignore[misc]
    """Takes what `predict` takes, and answers in the model's own form.

    Logits come back as log-probabilities, which a softmax or an argmax reads alike.
    """

    def __init__(self, tta: "GTTA", committee: Any) -> None:
        super().__init__()
        self.tta, self.committee = tta, committee
        models = [member.model for member in committee.members]
        # So that `.to(device)` and `.half()` reach them.
        self.models = torch.nn.ModuleList(m for m in models if isinstance(m, torch.nn.Module))
        self._example: Any = None

    def forward(self, pixel_values: Any) -> Any:
        soft, plan = self.tta.predict(pixel_values).mean, self.tta.plan_
        if isinstance(soft, list):
            raise ValueError("A module's batch must hold images of one size. Use predict.")
        if self._example is None:
            self._example = self._plain(pixel_values)
        whole, chosen = self._example
        gives = self.committee.gives[0].output or getattr(plan.task, "output", None)
        multilabel = getattr(plan.task, "multilabel", False)
        one_score = gives and not multilabel and 2 not in chosen.shape[1:2] + chosen.shape[-1:]
        if one_score and soft.shape[1] == 2:
            soft, multilabel = soft[:, 1:], True
        if gives == "logits":
            soft = np.log(soft + 1e-30) - (np.log(1 - soft + 1e-30) if multilabel else 0)
        if chosen.ndim != soft.ndim:
            soft = soft[:, 0] if chosen.ndim < soft.ndim else soft[:, None]
        elif isinstance(plan.schema, ImageSchema) and chosen.shape[1] != soft.shape[1]:
            soft = np.moveaxis(soft, 1, -1)
        result = torch.tensor(soft, device=getattr(pixel_values, "device", None))
        result = result.to(chosen.dtype if torch.is_tensor(chosen) else torch.float32)
        if isinstance(whole, Mapping):
            return type(whole)(**{key: result for key, part in whole.items() if part is chosen})
        if isinstance(whole, tuple):
            return tuple(result if part is chosen else None for part in whole)
        return result

    def _plain(self, X: Any) -> tuple[Any, Any]:
        """What the model returns for one input, and the part of that which is used."""
        member, found = self.committee.members[0], []

        def keep(fed: Any, count: int) -> Any:
            whole = member(fed)
            found.append((whole, select_output(whole, self.committee.select, count)))
            return found[-1][1]

        batch = next(self.tta.plan_.schema.open(X, self.committee.needs).batches(1))
        batch.ask(keep, batch.values[None] + 0)
        return found[0]
