"""The job of `distill` follows the rules of every job."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsRegressor

from gtta import GTTA, load_model, views


def test_a_teacher_that_changed_unseen_does_not_resume(regression, tmp_path):
    X, raised = regression[0][0], []

    def model(rows):
        return rows.sum(1) + np.isin(rows[:, 0], raised)

    tta = GTTA(model, "regression", views=views.Clip(0.4)).fit(regression[1][0])
    options = {"student": KNeighborsRegressor(), "folder": tmp_path / "job"}
    with pytest.raises(FileNotFoundError):
        tta.distill(X, out=tmp_path / "missing/student.skops", **options)
    raised += X[:100, 0].tolist()
    with pytest.raises(ValueError, match="another model"):
        tta.distill(X, **options)


def test_the_folder_that_holds_an_earlier_student_serves_again(regression, tmp_path):
    X, out = regression[0][0], tmp_path / "run/student.skops"
    tta = GTTA(lambda rows: rows.sum(1), "regression", views=views.Clip(0.4)).fit(X)
    for count in (1, 3):
        tta.distill(X[:40], student=KNeighborsRegressor(count), folder=out.parent, out=out)
        assert load_model(out).n_neighbors == count
