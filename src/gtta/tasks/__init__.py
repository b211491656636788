"""One file for each task: how outputs are read, combined and scored, in any framework."""

from collections.abc import Sequence
from typing import Any

from gtta.arrays import to_numpy
from gtta.description import Gives
from gtta.errors import check_choice
from gtta.tasks.base import Task
from gtta.tasks.class_outputs import sums_to_one
from gtta.tasks.classification import Classification
from gtta.tasks.counting import Counting
from gtta.tasks.detection import Detection
from gtta.tasks.regression import Regression
from gtta.tasks.segmentation import Segmentation
from gtta.tasks.speech import Speech

__all__ = [
    "TASKS",
    "Classification",
    "Counting",
    "Detection",
    "Regression",
    "Segmentation",
    "Speech",
    "Task",
    "named_task",
    "settle_task",
]

TASKS: dict[str, type[Task]] = {
    task.name: task
    for task in (Classification, Regression, Segmentation, Detection, Counting, Speech)
}


def named_task(task: str | Task | None) -> Task | None:
    if task is None or isinstance(task, Task):
        return task
    check_choice("task", task, TASKS)
    return TASKS[task]()


def settle_task(
    task: Task | None,
    gives: Sequence[Gives],
    outputs: Sequence[Any],
    output: str | None,
    dense: bool,
) -> Task:
    """The task with nothing left open, inferred from the models if the user named none."""
    said = {model.task for model in gives if model.task}
    certain = {name for name, kind in TASKS.items() for x in outputs if kind.recognises(x[0])}
    if task and certain - {task.name}:
        raise ValueError(f"task={task.name!r}, but the model does {min(certain - {task.name})}.")
    if len(said := said | certain) > 1:
        raise ValueError(f"The models of a list must share a task, and these do {sorted(said)}.")
    if task and said == {"classification"} and task.name == "regression":
        raise ValueError("task='regression', but the model is a classifier.")
    classifying = "segmentation" if dense else "classification"
    if task is None:
        sample = to_numpy(outputs[0])
        if not said and not (output or sample.dtype.kind in "bOUS" or sums_to_one(sample)):
            each = f"{sample.shape[1]} numbers for each pixel" if dense else f"shape {sample.shape}"
            raise ValueError(
                f"The model returns {each}, which could be targets or class scores. Pass "
                f"task='regression' or task={classifying!r}."
            )
        task = TASKS[said.pop() if said else classifying]()
    if dense not in task.dense:
        raise ValueError(
            f"The task is {task.name}, but the model gives {'an' if dense else 'no'} output for "
            f"each pixel. Pass task={classifying!r}."
        )
    return task.settle(gives, outputs, output)
