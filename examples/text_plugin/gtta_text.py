"""Text classification for gtta: word-level views on a transformers classifier.

pip install examples/text_plugin
gtta tune reviews.csv --model hf:NAME --target label -o plan.gtta
gtta predict new.csv --model hf:NAME --plan plan.gtta -o out.csv
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import gtta
from gtta import plugins


@dataclass(frozen=True)
class TextSpec(plugins.InputSpec):
    """Marks a model as one that takes text."""


class TextClassifier(plugins.Adapter):
    input_spec = TextSpec()

    def __init__(self, model, tokenizer):
        super().__init__(model)
        self.tokenizer = tokenizer
        classes = np.array([name for _, name in sorted(model.config.id2label.items())])
        self.output_spec = plugins.OutputSpec("classification", "logits", classes)

    def __call__(self, texts):
        import torch

        tokens = self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        with torch.no_grad():
            return self.model(**tokens.to(self.model.device)).logits


@gtta.register
class TextClassifierLoader(plugins.HubLoader):
    prefix = "hf"

    @classmethod
    def accepts(cls, spec):
        is_ours = super().accepts(spec)
        return is_ours and "ForSequenceClassification" in str(cls.config(spec).architectures)

    @staticmethod
    def from_hub(name, weights, device):
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        network = plugins.pretrained(AutoModelForSequenceClassification, name, weights)
        return TextClassifier(
            plugins.on_device(network, device), AutoTokenizer.from_pretrained(name)
        )


@gtta.register
class TextSchema(plugins.Schema):
    kind = "text"

    @staticmethod
    def accepts(X, input_spec, options):
        return isinstance(input_spec, TextSpec)

    def probe(self):
        return ["good", "not good at all", "the film was long and the plot was bad"]


@dataclass(frozen=True)
class WordView(gtta.views.ItemView):
    """Changes about `share` of the words, in each of `n` passes."""

    kinds = ("text",)

    share: float = 0.1
    n: int = 2

    def change(self, item, statistics, rng):
        words = item.split()
        chosen = np.flatnonzero(rng.random(len(words)) < self.share)
        return " ".join(self.change_words(words, chosen)) or item


@gtta.register
class DropWords(WordView):
    def change_words(self, words, chosen):
        return [word for place, word in enumerate(words) if place not in chosen]


@gtta.register
class SwapWords(WordView):
    def change_words(self, words, chosen):
        for place in chosen[chosen > 0]:
            words[place - 1], words[place] = words[place], words[place - 1]
        return words


@gtta.register
@dataclass(frozen=True)
class Lowercase(gtta.views.ItemView):
    kinds = ("text",)

    def change(self, item, statistics, rng):
        return item.lower()


@gtta.register
class TextStrategy(plugins.WeightSearch):
    kind = "text"

    def candidates(self):
        return [Lowercase(), SwapWords(0.1), DropWords(0.1), SwapWords(0.3), DropWords(0.2)]


@gtta.register
class TextReader(plugins.Reader):
    """A table whose column `text` holds the inputs."""

    @staticmethod
    def accepts(path, input_spec):
        return isinstance(input_spec, TextSpec)

    def read(self, tta):
        options = self.sources
        if options.groups or options.folds or options.sample_weight:
            raise ValueError("The text plug-in takes no --groups, --folds or --sample-weight.")
        columns = ["text"], options.targets, options.ids
        expected = [name for names in columns for name in names]
        file = plugins.TableFile(self.path, expected, sheet=options.sheet, left_out=self.left_out)
        fields = ([plugins.Field(name, "verbatim") for name in names] for names in columns)
        parts = zip(*file.parts(*fields), strict=True)
        texts, labels, ids = (pd.concat(part, ignore_index=True) for part in parts)
        y = labels.iloc[:, 0].to_numpy(str) if options.targets else None
        return plugins.Labelled(texts["text"].fillna("").tolist(), y, ids=ids)
