"""What is added from outside needs no edit to gtta."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import gtta

PLUGIN = Path(__file__).parents[1] / "examples" / "text_plugin"
WORDS = {"bad": ["bad", "dull", "awful"], "good": ["good", "fine", "great"]}
FILLERS = ["the", "film", "was", "and", "plot", "long"]
SCRIPT = """
import gtta, pandas as pd
model, table = gtta.load_model("hf:model"), pd.read_csv("reviews.csv")
tta = gtta.GTTA(model).tune(table.text, table.label)
tta.save("python.gtta")
found = gtta.GTTA.load("python.gtta", model).predict(table.text)
assert (found.mean == tta.predict(table.text).mean).all()
tta.evaluate(table.text, table.label).to_html("report.html")
given = gtta.GTTA(model, views=gtta.views.DropWords(0.3, n=3)).fit(table.text)
assert given.predict(table.text).std.any()
print(tta.report_.verdict, (found.value == table.label).mean())
"""


def reviews(count, seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(WORDS), count)
    texts = [rng.permutation([*rng.choice(FILLERS, 5), rng.choice(WORDS[x])]) for x in labels]
    return pd.DataFrame({"text": list(map(" ".join, texts)), "label": labels})


def save_classifier(folder):
    """It knows its words in lower case alone."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLERS, *WORDS["bad"], *WORDS["good"]]
    folder.mkdir()
    (folder / "vocab.txt").write_text("\n".join(words))
    tokenizer = transformers.BertTokenizer.from_pretrained(folder, do_lower_case=False)
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    config = transformers.BertConfig(
        vocab_size=len(words), hidden_size=16, id2label=dict(enumerate(WORDS)), **sizes
    )
    torch.manual_seed(0)
    network, table = transformers.BertForSequenceClassification(config), reviews(200, 0)
    tokens = tokenizer(table.text.tolist(), return_tensors="pt")
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(60):
        optimiser.zero_grad()
        network(
            **tokens, labels=torch.tensor((table.label == "good").to_numpy() * 1)
        ).loss.backward()
        optimiser.step()
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def test_a_package_adds_text_classification(tmp_path):
    def run(*arguments, path=tmp_path / "installed"):
        paths = os.pathsep.join([str(path), *filter(None, [os.environ.get("PYTHONPATH")])])
        options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": paths}, "text": True}
        done = subprocess.run([sys.executable, *arguments], capture_output=True, **options)
        assert not done.returncode, done.stderr
        return done.stdout

    pip = "-m pip install --no-deps --no-build-isolation --no-index --target installed"
    run(*pip.split(), PLUGIN, path=tmp_path)
    save_classifier(tmp_path / "model")
    table = reviews(200, 1).assign(id=[f"{row:03}" for row in range(200)])
    table.loc[::2, "text"] = table.text[::2].str.upper()
    table.to_csv(tmp_path / "reviews.csv", index=False)

    verdict, accuracy = run("-c", SCRIPT).split()
    assert (verdict, float(accuracy) > 0.95) == ("helps", True)
    assert "Lowercase()" in (tmp_path / "report.html").read_text("utf-8")

    assert "TTA helps" in run(*"-m gtta tune reviews.csv -m hf:model --target label".split())
    run(*"-m gtta predict reviews.csv -m hf:model --plan plan.gtta --id id -o out.csv".split())
    found = pd.read_csv(tmp_path / "out.csv", dtype={"id": str})
    assert found.id.tolist() == table.id.tolist()
    assert (found.prediction == table.label).mean() > 0.95

    with pytest.raises(ValueError, match=r"view '\w+'.*install the plug-in"):
        gtta.GTTA.load(tmp_path / "plan.gtta", len)


def test_a_name_that_is_taken_and_a_stranger_are_refused():
    class Flip(gtta.views.View):
        pass

    with pytest.raises(ValueError, match=r"'Flip' is taken by gtta\.vision"):
        gtta.register(Flip)
    with pytest.raises(TypeError, match="cannot be registered"):
        gtta.register(dict)
    assert gtta.views.Flip is not Flip


FORMATS = """
import json, numpy as np, gtta
from gtta import plugins

@gtta.register
class Weights(plugins.FileLoader):
    suffixes = (".weights",)
    read = staticmethod(lambda path, device: np.loadtxt(path))

@gtta.register
class Linear(plugins.Adapter):
    output_spec = plugins.OutputSpec("regression")
    accepts = staticmethod(lambda model: isinstance(model, np.ndarray))
    def __call__(self, X):
        return np.asarray(X) @ self.model

@gtta.register
class Npy(plugins.Reader):
    accepts = staticmethod(lambda path, input_spec: path.suffix == ".npy")
    def read(self, tta):
        return plugins.Labelled(np.load(self.path))

@gtta.register
class Lines(plugins.Writer):
    accepts = staticmethod(lambda tta, source, out: bool(out) and out.suffix == ".lines")
    def check(self):
        pass
    def write(self, parts):
        rows = [json.dumps(row) for part in parts for row in part.to_pylist()]
        self.out.write_text("\\n".join(rows))
        return len(rows)
"""


def test_entry_points_add_a_kind_of_model_and_file_formats(tmp_path, rng):
    (tmp_path / "formats.py").write_text(FORMATS)
    (info := tmp_path / "formats-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: formats\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[gtta.plugins]\nformats = formats\nbroken = absent\n")
    np.save(tmp_path / "X.npy", X := rng.normal(size=(100, 3)))
    np.savetxt(tmp_path / "m.weights", [1, 2, 3])
    for line in ("tune X.npy --budget 1", "predict X.npy --plan plan.gtta -o out.lines"):
        command = [sys.executable, "-m", "gtta", *line.split(), "-m", "m.weights"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert not done.returncode, done.stderr
    assert "The plug-in broken cannot be loaded" in done.stderr
    found = pd.read_json(tmp_path / "out.lines", lines=True).prediction
    np.testing.assert_allclose(found, X @ [1, 2, 3], atol=1e-8)
