"""A plan as a torch module, for an evaluation loop that was written for the plain model."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, Protocol, Self

import numpy as np
import torch

from gtta.core.plan import Plan
from gtta.core.prediction import Prediction
from gtta.core.types import Array, Inputs
from gtta.models.adapter import select_output
from gtta.models.ensemble import ModelEnsemble


class _Predictor(Protocol):
    plan_: Plan

    def predict(self, X: Inputs) -> Prediction: ...


class TTAModule(torch.nn.Module):
    """Takes what `predict` takes, and answers in the model's own form.

    Logits come back as log-probabilities, which a softmax or an argmax reads alike.
    """

    def __init__(self, tta: _Predictor, ensemble: ModelEnsemble) -> None:
        super().__init__()
        self.tta, self.ensemble = tta, ensemble
        models = [member.model for member in ensemble.members]
        # So that `.to(device)` and `.half()` reach them.
        self.models = torch.nn.ModuleList(m for m in models if isinstance(m, torch.nn.Module))
        self._example: Any = None

    def train(self, mode: bool = True) -> Self:
        """The models keep their own modes. They always run in eval mode here."""
        self.training = mode
        return self

    def forward(self, pixel_values: Inputs) -> Any:
        prediction = self.tta.predict(pixel_values)
        if isinstance(prediction.mean, list):
            raise ValueError("A module's batch must hold images of one size. Use predict.")
        if self._example is None:
            self._example = self._plain(pixel_values)
        whole, chosen = self._example
        result = torch.tensor(self._like(prediction, chosen))
        result = result.to(chosen.dtype) if torch.is_tensor(chosen) else result
        if torch.is_tensor(pixel_values):
            # Made from the input, it has its device and whatever it carries, as MONAI's geometry.
            result = pixel_values.new_zeros(result.shape, dtype=result.dtype).copy_(result)
        if whole is chosen:
            return result
        if isinstance(whole, Mapping):
            return type(whole)(**{key: result for key, part in whole.items() if part is chosen})
        if isinstance(whole, tuple | list):
            return getattr(whole, "_make", type(whole))(
                result if x is chosen else None for x in whole
            )
        names = (name for name in dir(whole) if getattr(whole, name, None) is chosen)
        return SimpleNamespace(**dict.fromkeys(names, result))

    def _like(self, prediction: Prediction, example: Array) -> np.ndarray:
        """On the scale of the model's own output, with its axes."""
        task, soft = self.tta.plan_.task, prediction.mean
        output_spec = self.ensemble.output_specs[0].output or getattr(task, "output", None)
        each_alone = getattr(task, "multilabel", False)
        two_scores = 2 in (*example.shape[1:2], *example.shape[1:][-1:])
        if output_spec == "labels":
            soft = prediction.value
        elif output_spec and not each_alone and soft.shape[1] == 2 and not two_scores:
            soft, each_alone = soft[:, 1:], True
        if output_spec == "logits":
            soft = np.log(soft + 1e-30) - (np.log(1 - soft + 1e-30) if each_alone else 0)
        if example.ndim != soft.ndim:
            soft = soft[:, 0] if example.ndim < soft.ndim else soft[:, None]
        return (
            np.moveaxis(soft, 1, -1)
            if soft.ndim > 3 and example.shape[1] != soft.shape[1]
            else soft
        )

    def _plain(self, X: Inputs) -> tuple[Any, Any]:
        """What the model returns for one input, and the part of that which is used."""
        member, found = self.ensemble.members[0], []

        def keep(fed: object, count: int) -> Array:
            whole = member(fed)
            found.append((whole, select_output(whole, self.ensemble.select, count)))
            return found[-1][1]

        batch = next(self.tta.plan_.schema.open(X, self.ensemble.input_spec).batches(1))
        batch.call_model(keep, batch.values[None] + 0)
        return found[0]
