"""Each benchmark runs on made-up data, so that none rots."""

import pandas as pd
import tables


def test_tables(tmp_path, capsys):
    tables.main(["--quick", "--seeds", "0", "--jobs", "1", "--results", str(tmp_path)])
    runs = pd.read_csv(tmp_path / "tables.csv")
    assert set(runs.method) == {"plain", *tables.METHODS}
    assert (runs.loss > 0).all()
    assert "Start-up" in capsys.readouterr().out
