"""Classification and regression, which any kind of data can have."""

from gtta.registry import register

register("gtta.tasks.classification:Classification", "task", "classification")
register("gtta.tasks.regression:Regression", "task", "regression")
