"""One file for each task: how outputs are read, combined and scored, in any framework."""

from collections.abc import Sequence
from typing import Any

from gtta.arrays import to_numpy
from gtta.description import Gives
from gtta.errors import check_choice
from gtta.tasks.base import Task
from gtta.tasks.classification import Classification, sums_to_one
from gtta.tasks.regression import Regression

__all__ = ["TASKS", "Classification", "Regression", "Task", "named_task", "settle_task"]

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, Regression)}


def named_task(task: str | Task | None) -> Task | None:
    if task is None or isinstance(task, Task):
        return task
    check_choice("task", task, TASKS)
    return TASKS[task]()


def settle_task(
    task: Task | None, gives: Sequence[Gives], outputs: Sequence[Any], output: str | None
) -> Task:
    """The task with nothing left open, inferred from the models if the user named none."""
    said = {model.task for model in gives if model.task}
    if len(said) > 1:
        raise ValueError(f"The models of a list must share a task, and these do {sorted(said)}.")
    if task and said == {"classification"} and task.name == "regression":
        raise ValueError("task='regression', but the model is a classifier.")
    if task is None:
        sample = to_numpy(outputs[0])
        if not said and not (output or sample.dtype.kind in "bOUS" or sums_to_one(sample)):
            raise ValueError(
                f"The model returns numbers of shape {sample.shape}, which could be targets or "
                "class scores. Pass task='regression' or task='classification'."
            )
        task = TASKS[said.pop() if said else "classification"]()
    return task.settle(gives, outputs, output)
