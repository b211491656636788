"""Inputs to numeric batches and back. Knows nothing of models or tasks."""

from typing import Any

from gtta.description import Needs
from gtta.inputs.base import Batch, Call, Data, InputOptions, Schema, Values
from gtta.inputs.images import ImageSchema
from gtta.inputs.tables import TableSchema

__all__ = ["SCHEMAS", "Batch", "Data", "InputOptions", "Schema", "Values", "learn_schema"]

# The first that accepts an input is its schema.
SCHEMAS: dict[str, type[Schema]] = {ImageSchema.kind: ImageSchema, TableSchema.kind: TableSchema}


def learn_schema(X: Any, needs: Needs, options: InputOptions, call: Call) -> Schema:
    schema = next(schema for schema in SCHEMAS.values() if schema.accepts(X, needs, options))
    return schema.learn(X, needs, options, call)
