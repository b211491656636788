"""Distil a model, and run the student where gtta is not installed."""

import subprocess
import sys

import lightgbm
from sklearn.datasets import load_diabetes

import gtta

X, y = load_diabetes(return_X_y=True)
train, tuning, validation = (X[:200], y[:200]), (X[200:320], y[200:320]), (X[320:], y[320:])
model = lightgbm.LGBMRegressor(verbose=-1).fit(*train)

tta = gtta.GTTA(model).fit(train[0]).tune(*tuning)
student = tta.distill(tuning[0], labelled=train, validation=validation)
print(tta.distill_report_, flush=True)
student.booster_.save_model("student.txt")

elsewhere = "import lightgbm; print(lightgbm.Booster(model_file='student.txt').predict([[0] * 10]))"
subprocess.run([sys.executable, "-c", elsewhere], check=True)
