"""The bases that a plug-in subclasses, and gives to `gtta.register`. See docs/plugins.md."""

from gtta.core.data import Batch, Data
from gtta.core.metrics import Metric
from gtta.core.schema import InputOptions, Schema
from gtta.core.scoring import Calibrating, Scoring, Teaching
from gtta.core.specs import InputSpec, OutputSpec
from gtta.core.task import Task
from gtta.files.cells import Field
from gtta.files.tables import TableFile
from gtta.jobs.reader import Labelled, Reader
from gtta.jobs.writer import Writer
from gtta.models.adapter import Adapter
from gtta.models.hubs import on_device, pretrained
from gtta.models.loader import FileLoader, HubLoader, Loader
from gtta.report.plot import Plot
from gtta.tuning.strategy import WeightSearch

__all__ = [
    "Adapter",
    "Batch",
    "Calibrating",
    "Data",
    "Field",
    "FileLoader",
    "HubLoader",
    "InputOptions",
    "InputSpec",
    "Labelled",
    "Loader",
    "Metric",
    "OutputSpec",
    "Plot",
    "Reader",
    "Schema",
    "Scoring",
    "TableFile",
    "Task",
    "Teaching",
    "WeightSearch",
    "Writer",
    "on_device",
    "pretrained",
]
