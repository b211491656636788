"""Inputs to numeric batches and back. Knows nothing of models or tasks."""

from typing import Any

from gtta.description import Needs
from gtta.inputs.audio import AudioSchema
from gtta.inputs.base import Batch, Call, Data, InputOptions, Schema, Values
from gtta.inputs.images import ImageSchema
from gtta.inputs.tables import TableSchema

__all__ = [
    "SCHEMAS",
    "Batch",
    "Data",
    "InputOptions",
    "Schema",
    "Values",
    "learn_schema",
    "stand_ins",
]

# The first that accepts an input is its schema.
SCHEMAS: dict[str, type[Schema]] = {s.kind: s for s in (AudioSchema, ImageSchema, TableSchema)}


def learn_schema(X: Any, needs: Needs, options: InputOptions, call: Call) -> Schema:
    schema = next(schema for schema in SCHEMAS.values() if schema.accepts(X, needs, options))
    return schema.learn(X, needs, options, call)


def stand_ins(needs: Needs) -> Any:
    return next(filter(None, (schema.stand_ins(needs) for schema in SCHEMAS.values())), None)
