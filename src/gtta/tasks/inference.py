"""Finds the task and the kind of input, where the user has not named them."""

from collections.abc import Sequence

import numpy as np

from gtta.core.errors import check_choice
from gtta.core.schema import Call, InputOptions, Schema
from gtta.core.specs import InputSpec, OutputSpec
from gtta.core.task import Task
from gtta.core.types import Inputs, OutputKind
from gtta.registry import SCHEMAS, TASKS
from gtta.tasks.class_outputs import sums_to_one


def named_task(task: str | Task | None) -> Task | None:
    if task is None or isinstance(task, Task):
        return task
    check_choice("task", task, TASKS)
    return TASKS[task]()


def learn_schema(X: Inputs, input_spec: InputSpec, options: InputOptions, call: Call) -> Schema:
    kind = next(kind for kind in SCHEMAS.latest_first() if kind.accepts(X, input_spec, options))
    return kind.learn(X, input_spec, options, call)


def stand_ins(input_spec: InputSpec) -> Inputs | None:
    return next(filter(None, (kind.stand_ins(input_spec) for kind in SCHEMAS.latest_first())), None)


def resolve_task(
    task: Task | None,
    specs: Sequence[OutputSpec],
    outputs: Sequence[np.ndarray],
    output: OutputKind | None,
    schema: Schema,
) -> Task:
    """The task with nothing left open, inferred from the models if the user named none."""
    certain = {name for name, kind in TASKS.items() for x in outputs if kind.recognises(x[0])}
    if task and (others := [name for name in certain if not isinstance(task, TASKS[name])]):
        raise ValueError(f"task={task.name!r}, but the model does {min(others)}.")
    if len(said := {spec.task for spec in specs if spec.task} | certain) > 1:
        raise ValueError(f"The models of a list must share a task, and these do {sorted(said)}.")
    if task is None:
        sample = outputs[0]
        if not said and not (output or sample.dtype.kind in "bOUS" or sums_to_one(sample)):
            raise ValueError(
                f"The model returns {schema.output_in_words(sample)}, which could be targets or "
                f"class scores. Pass task='regression' or task={schema.classifying_task!r}."
            )
        task = TASKS[said.pop() if said else schema.classifying_task]()
    schema.check_task(task)
    task.check_inputs(schema)
    return task.resolve(specs, outputs, output)
