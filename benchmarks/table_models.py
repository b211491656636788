"""The data sets, splits and models of the table benchmarks."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

MODELS = ("mlp", "lightgbm", "tree", "forest")
HOUSE_PRICES = "house_prices"

Part = tuple[pd.DataFrame, np.ndarray]


@dataclass(frozen=True)
class Table:
    name: str
    task: str
    X: pd.DataFrame
    y: np.ndarray

    def split(self, seed: int) -> tuple[Part, Part, Part]:
        """60% to train the model, 20% to tune, 20% to test."""
        train, rest = train_test_split(np.arange(len(self.y)), train_size=0.6, random_state=seed)
        validation, test = np.array_split(rest, 2)
        return self._part(train), self._part(validation), self._part(test)

    def _part(self, rows: np.ndarray) -> Part:
        return self.X.iloc[rows], self.y[rows]


def read_tables(data: Path) -> Iterator[Table]:
    index = json.loads((data / "tables" / "index.json").read_text())
    for name, about in index.items():
        frame = pd.read_csv(data / "tables" / f"{name}.csv.gz")
        y = frame.pop(about["target"]).to_numpy()
        frame.columns = [f"x{i}" for i in range(frame.shape[1])]  # LightGBM refuses "char_freq_["
        yield Table(name, about["task"], _with_categories(frame), y)
    houses = pd.read_csv(data / HOUSE_PRICES / "train.csv").drop(columns="Id")
    log_price = np.log(houses.pop("SalePrice").to_numpy())
    yield Table(HOUSE_PRICES, "regression", _with_categories(houses), log_price)


def _with_categories(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def train(kind: str, table: Table, part: Part, seed: int) -> Any:
    """Each library's defaults, but for the MLP, which gets two layers and early stopping."""
    classify = table.task == "classification"
    if kind == "lightgbm":
        booster = lightgbm.LGBMClassifier if classify else lightgbm.LGBMRegressor
        return booster(random_state=seed, verbose=-1, n_jobs=1).fit(*part)
    if kind == "tree":
        model = (DecisionTreeClassifier if classify else DecisionTreeRegressor)(random_state=seed)
    elif kind == "forest":
        model = (RandomForestClassifier if classify else RandomForestRegressor)(random_state=seed)
    else:
        model = (MLPClassifier if classify else MLPRegressor)(
            hidden_layer_sizes=(256, 256, 256) if table.name == HOUSE_PRICES else (128, 128),
            early_stopping=True,
            n_iter_no_change=20,
            max_iter=500,
            random_state=seed,
        )
        if not classify:
            model = TransformedTargetRegressor(model, transformer=StandardScaler())
    encode = make_column_transformer(
        (
            make_pipeline(
                SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()
            ),
            make_column_selector(dtype_include="number"),
        ),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
    )
    return make_pipeline(encode, model).fit(*part)
