"""Test-time augmentation that measures whether it helps, for any trained model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gtta import views
    from gtta.api import GTTA
    from gtta.estimators import GTTAClassifier, GTTARegressor
    from gtta.files.coco import Coco
    from gtta.files.subtitles import subtitles
    from gtta.inputs.sounds import Recording
    from gtta.inputs.video import Video
    from gtta.models.counter import SegCount
    from gtta.models.specs import load_model
    from gtta.objective import Objective
    from gtta.prediction import Prediction
    from gtta.report import Report
    from gtta.tasks import Classification, Counting, Detection, Regression, Segmentation, Speech

__version__ = "0.2.0"
__all__ = [
    "GTTA",
    "Classification",
    "Coco",
    "Counting",
    "Detection",
    "GTTAClassifier",
    "GTTARegressor",
    "Objective",
    "Prediction",
    "Recording",
    "Regression",
    "Report",
    "SegCount",
    "Segmentation",
    "Speech",
    "Video",
    "load_model",
    "subtitles",
    "views",
]

# Names load on first use, so that `gtta --help` does not wait for NumPy.
_HOMES = {
    "GTTA": "api",
    "Classification": "tasks",
    "Coco": "files.coco",
    "Counting": "tasks",
    "Detection": "tasks",
    "GTTAClassifier": "estimators",
    "GTTARegressor": "estimators",
    "Objective": "objective",
    "Prediction": "prediction",
    "Recording": "inputs.sounds",
    "Regression": "tasks",
    "Report": "report",
    "SegCount": "models.counter",
    "Segmentation": "tasks",
    "Speech": "tasks",
    "Video": "inputs.video",
    "load_model": "models.specs",
    "subtitles": "files.subtitles",
}


def __getattr__(name: str) -> Any:
    if name == "views":
        return import_module("gtta.views")
    if name in _HOMES:
        return getattr(import_module(f"gtta.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gtta' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
