"""Distil a model, and run the student where gtta is not installed."""

import subprocess
import sys

import lightgbm
from sklearn.datasets import load_diabetes

import gtta

X, y = load_diabetes(return_X_y=True)
train, validation, unlabelled = (X[:220], y[:220]), (X[220:350], y[220:350]), X[350:]
model = lightgbm.LGBMRegressor(verbose=-1).fit(*train)

tta = gtta.GTTA(model).fit(train[0]).tune(*validation)
student = tta.distill(unlabelled, labelled=train, validation=validation)
print(tta.distill_report_, flush=True)
student.booster_.save_model("student.txt")

elsewhere = "import lightgbm; print(lightgbm.Booster(model_file='student.txt').predict([[0] * 10]))"
subprocess.run([sys.executable, "-c", elsewhere], check=True)
