"""Each benchmark runs on made-up data, so that none rots."""

import images
import pandas as pd
import tables
import uncertainty


def test_tables(tmp_path, capsys):
    tables.main(["--quick", "--seeds", "0", "--jobs", "1", "--results", str(tmp_path)])
    runs = pd.read_csv(tmp_path / "tables.csv")
    assert set(runs.method) == {"plain", *tables.METHODS}
    assert (runs.loss > 0).all()
    assert "Start-up" in capsys.readouterr().out


def test_images(tmp_path, capsys):
    options = "--quick --seeds 0 --jobs 1 --damages murky --results"
    images.main([*options.split(), str(tmp_path)])
    errors = pd.read_csv(tmp_path / "images.csv").groupby("method").error.mean()
    assert set(errors.index) == set(images.METHODS) - {"tuned, 4"}
    assert errors["tuned"] < errors["plain"]
    assert "Peak MiB" in capsys.readouterr().out


def test_uncertainty(tmp_path):
    uncertainty.main(["--quick", "--seeds", "0", "--jobs", "1", "--results", str(tmp_path)])
    runs = pd.read_csv(tmp_path / "uncertainty.csv")
    assert set(runs.task) == {"classification", "regression", "segmentation"}
    assert runs.coverage.between(80, 100).all()
