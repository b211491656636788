"""Inputs to numeric batches and back. Knows nothing of models or tasks."""

from typing import Any

from gtta.description import Needs
from gtta.inputs.base import Batch, Call, Data, InputOptions, Schema, Values
from gtta.inputs.tables import TableSchema

__all__ = ["SCHEMAS", "Batch", "Data", "InputOptions", "Schema", "Values", "learn_schema"]

SCHEMAS: dict[str, type[Schema]] = {schema.kind: schema for schema in (TableSchema,)}


def learn_schema(X: Any, needs: Needs, options: InputOptions, call: Call) -> Schema:
    return TableSchema.learn(X, needs, options, call)
