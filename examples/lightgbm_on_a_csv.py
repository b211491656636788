"""Improve a LightGBM model on a table: python lightgbm_on_a_csv.py [FILE.csv TARGET]

With no file, it takes the diabetes data that ships with scikit-learn. The target is a number.
"""

import sys

import lightgbm
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

import gtta

file, target = sys.argv[1:] or (None, "target")
X = pd.read_csv(file) if file else load_diabetes(as_frame=True).frame
y = X.pop(target)
X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
X_train, X_rest, y_train, y_rest = train_test_split(X, y, test_size=0.5, random_state=0)
X_val, X_test, y_val, y_test = train_test_split(X_rest, y_rest, test_size=0.5, random_state=0)

model = lightgbm.LGBMRegressor(verbose=-1).fit(X_train, y_train)
tta = gtta.GTTA(model).fit(X_train).tune(X_val, y_val)
print(tta.evaluate(X_test, y_test))
