"""Test-time augmentation that measures whether it helps, for any trained model."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gtta import views
    from gtta.api import GTTA
    from gtta.core.errors import GTTAWarning
    from gtta.core.objective import Objective
    from gtta.core.prediction import Prediction
    from gtta.estimators import GTTAClassifier, GTTARegressor
    from gtta.models.loading import load_model
    from gtta.registry import register
    from gtta.report.summary import Report
    from gtta.speech.sounds import Recording
    from gtta.speech.subtitles import subtitles
    from gtta.speech.task import Speech
    from gtta.tasks.classification import Classification
    from gtta.tasks.regression import Regression
    from gtta.vision.counting.counter import SegCount
    from gtta.vision.counting.task import Counting
    from gtta.vision.detection.task import Detection
    from gtta.vision.files.coco import Coco
    from gtta.vision.files.video import Video
    from gtta.vision.segmentation.task import Segmentation

__version__ = "0.2.0"
__all__ = [
    "GTTA",
    "Classification",
    "Coco",
    "Counting",
    "Detection",
    "GTTAClassifier",
    "GTTARegressor",
    "GTTAWarning",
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
    "register",
    "subtitles",
    "views",
]

# Names load on first use, so that `gtta --help` does not wait for NumPy.
_HOMES = {
    "GTTA": "api",
    "Classification": "tasks.classification",
    "Coco": "vision.files.coco",
    "Counting": "vision.counting.task",
    "Detection": "vision.detection.task",
    "GTTAClassifier": "estimators",
    "GTTARegressor": "estimators",
    "GTTAWarning": "core.errors",
    "Objective": "core.objective",
    "Prediction": "core.prediction",
    "Recording": "speech.sounds",
    "Regression": "tasks.regression",
    "Report": "report.summary",
    "SegCount": "vision.counting.counter",
    "Segmentation": "vision.segmentation.task",
    "Speech": "speech.task",
    "Video": "vision.files.video",
    "load_model": "models.loading",
    "register": "registry",
    "subtitles": "speech.subtitles",
}


def __getattr__(name: str) -> object:
    if name in ("views", "plugins"):
        return import_module(f"gtta.{name}")
    if name in _HOMES:
        return getattr(import_module(f"gtta.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gtta' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
