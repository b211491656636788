"""Beam search on the mean of several views' next-token distributions. One beam is greedy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import transformers

from gtta.core.arrays import to_numpy
from gtta.speech.decoder import Decoder

_REACH = 3.0  # in log-probability: a text that falls this far behind the best is given up


@dataclass(frozen=True)
class Text:
    score: float = 0.0
    # For each token: its id, its probability, the views' agreement, and the first view's attention.
    steps: tuple[tuple[Any, ...], ...] = ()

    @property
    def mean(self) -> float:
        return self.score / len(self.steps)


def search(
    decoder: Decoder, prompt: list[int], end: int, shares: torch.Tensor, beams: int, most: int
) -> Text:
    """The likeliest text of at most so many tokens. `shares` are the views' weights.

    The decoder has been given the prompt's first token.
    """
    settings, views = decoder.network.generation_config, len(shares)
    penalties = _penalties(settings)
    barred = torch.zeros(2, end + 1, device=shares.device)
    barred[:, [x for x in settings.suppress_tokens or () if x <= end]] = -np.inf
    barred[0, settings.begin_suppress_tokens or []] = -np.inf
    live, finished, tokens = [Text()], list[Text](), [prompt[1:]]
    for step in range(most):
        states, attended = decoder(torch.tensor(tokens * views, device=shares.device))
        logits = decoder.logits(states[:, -1])
        if penalties:
            texts = [[*prompt, *(int(own[0]) for own in text.steps)] for text in live]
            logits = penalties(torch.tensor(texts * views, device=shares.device), logits)
        each = (logits[:, : end + 1] + barred[min(step, 1)]).softmax(-1).reshape(views, -1, end + 1)
        top = torch.tensordot(shares, each, 1).topk(beams)
        votes = torch.tensordot(shares, (each.max(-1).indices[..., None] == top.indices).float(), 1)
        probabilities, best, agreement, attention = map(to_numpy, (*top, votes, attended))
        scores = np.log(probabilities + 1e-30) + [[text.score] for text in live]
        earlier, live, parents = live, [], []
        for place in np.argsort(-scores, axis=None, kind="stable")[:beams]:
            if scores.flat[place] > scores.max() - _REACH:
                parent, token = place // beams, end if step == most - 1 else best.flat[place]
                new = token, probabilities.flat[place], agreement.flat[place], attention[parent]
                text = Text(scores.flat[place], (*earlier[parent].steps, new))
                (finished if token == end else live).append(text)
                parents += [parent] * int(token != end)
        if not live or max((text.mean for text in finished), default=-np.inf) >= live[0].mean:
            break
        if parents != list(range(len(earlier))):
            decoder.keep((len(earlier) * np.arange(views)[:, None] + parents).ravel().tolist())
        tokens = [[int(text.steps[-1][0])] for text in live]
    return max(finished, key=lambda text: text.mean)


def _penalties(settings: transformers.GenerationConfig) -> Callable[..., torch.Tensor] | None:
    """Those on repeats, which the generation configs of fine-tuned models often set."""
    found = transformers.LogitsProcessorList()
    if (penalty := settings.repetition_penalty) not in (None, 1):
        found.append(transformers.RepetitionPenaltyLogitsProcessor(float(penalty)))
    if size := settings.no_repeat_ngram_size:
        found.append(transformers.NoRepeatNGramLogitsProcessor(size))
    return found or None
