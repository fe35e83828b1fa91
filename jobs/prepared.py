"""The most frequent queries. Django takes many times as long to write one as the database takes to run it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.db import connection
from django.db.models import Model, QuerySet
from django.db.models.expressions import RawSQL

Row = TypeVar("Row", bound=Model)


@dataclass(frozen=True)
class _Slot:
    place: int


class Query(Generic[Row]):
    """`build` is called once, with a stand-in for each argument. It may only compare columns with them."""

    def __init__(self, build: Callable[..., QuerySet[Row, Any]]) -> None:
        self._build = build

    def tuples(self, *arguments: object) -> list[tuple[Any, ...]]:
        """As the database gives them: JSON is text, and SQLite's times name no zone."""
        with connection.cursor() as cursor:
            cursor.execute(*self._statement(arguments))
            return list(cursor.fetchall())

    def rows(self, *arguments: object) -> list[Row]:
        """Without what `select_related` would add."""
        return list(self._written[0]._default_manager.raw(*self._statement(arguments)))

    def first(self, *arguments: object) -> Row | None:
        return next(iter(self.rows(*arguments)), None)

    def get(self, *arguments: object) -> Row:
        if (row := self.first(*arguments)) is None:
            raise self._written[0].DoesNotExist  # type: ignore[attr-defined]
        return row

    def _statement(self, arguments: tuple[object, ...]) -> tuple[str, list[Any]]:
        _, text, values = self._written
        return text, [arguments[value.place] if isinstance(value, _Slot) else value for value in values]

    @functools.cached_property
    def _written(self) -> tuple[type[Row], str, tuple[Any, ...]]:
        found = self._build(*(RawSQL("%s", [_Slot(place)]) for place in range(self._build.__code__.co_argcount)))
        return (found.model, *found.query.sql_with_params())


def save(row: Model) -> None:
    """As `row.save()`, for a row that exists, and whose model has no `save` of its own and no file."""
    text, fields = _update(type(row))
    with connection.cursor() as cursor:
        values = [field.get_db_prep_save(getattr(row, field.attname), cursor.db) for field in fields]
        cursor.execute(text, [*values, row.pk])


@functools.cache
def _update(model: type[Model]) -> tuple[str, list[Any]]:
    quoted, meta = connection.ops.quote_name, model._meta
    fields = [field for field in meta.concrete_fields if not field.primary_key]
    columns = ", ".join(f"{quoted(str(field.column))} = %s" for field in fields)
    return f"UPDATE {quoted(meta.db_table)} SET {columns} WHERE {quoted(str(meta.pk.column))} = %s", fields
