"""The files of skops, LightGBM, XGBoost and CatBoost."""

from importlib import import_module
from pathlib import Path

from gtta.models.loader import FileLoader
from gtta.tabular.models.skops_files import read_skops


class SkopsLoader(FileLoader):
    suffixes = (".skops",)

    @staticmethod
    def read(path: str, device: str | None) -> object:
        return read_skops(path)


class BoosterLoader(FileLoader):
    suffixes = (".txt", ".json", ".ubj", ".cbm")

    @staticmethod
    def read(path: str, device: str | None) -> object:
        if (suffix := Path(path).suffix.lower()) == ".cbm":
            return import_module("catboost").CatBoost().load_model(path)
        return import_module("lightgbm" if suffix == ".txt" else "xgboost").Booster(model_file=path)
