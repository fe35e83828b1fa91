"""The most frequent queries. Django takes many times as long to write one as the database takes to run it.

PostgreSQL, in turn, takes longer to plan one than to run it, so it is asked to keep their plans.
"""

import functools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import Model, QuerySet
from django.db.models.expressions import RawSQL

Row = TypeVar("Row", bound=Model)

_MEMBERS = {
    "sqlite": "SELECT value FROM json_each(%s)",
    "postgresql": "SELECT CAST(json_array_elements_text(CAST(%s AS json)) AS bigint)",
}
_AS_TEXT = {"sqlite": "json_group_array(json_array({}))", "postgresql": "CAST(array_agg(ROW({})) AS text)"}
_AS_LIST = {"sqlite": "json_group_array({})", "postgresql": "CAST(json_agg({}) AS text)"}


@dataclass(frozen=True)
class _Slot:
    place: int
    is_list: bool = False

    def take(self, arguments: Sequence[Any]) -> object:
        return json.dumps([*arguments[self.place]]) if self.is_list else arguments[self.place]


def members(stand_in: RawSQL) -> RawSQL:
    """For `__in`, where the argument is any number of ids."""
    return RawSQL(_MEMBERS[connection.vendor], [_Slot(stand_in.params[0].place, is_list=True)])


class _Reader:
    """Makes one model's instances from their columns, with those of `select_related`."""

    def __init__(self, compiler: Any, part: Mapping[str, Any]) -> None:
        self.model, self._places = part["model"], part["select_fields"]
        columns = [compiler.select[place][0] for place in self._places]
        self._names = [column.target.attname for column in columns]
        self._key = self._places[self._names.index(self.model._meta.pk.attname)]
        self._converters, self._database = compiler.get_converters(columns), compiler.connection
        self._related = [
            (each["local_setter"], _Reader(compiler, each)) for each in part.get("related_klass_infos", ())
        ]

    def read(self, found: Sequence[Any], known: dict[Any, Any]) -> Any:
        """Rows share the instances in `known`, as they do after `prefetch_related`."""
        values = [found[place] for place in self._places]
        for place, (converters, column) in self._converters.items():
            for convert in converters:
                values[place] = convert(values[place], column, self._database)
        row = self.model.from_db(self._database.alias, self._names, values)
        for attach, reader in self._related:
            if (key := (reader, found[reader._key])) not in known:
                known[key] = None if found[reader._key] is None else reader.read(found, known)
            attach(row, known[key])
        return row


class _Statement:
    def __init__(self, found: QuerySet[Any, Any]) -> None:
        self._compiler: Any = found.query.get_compiler(found.db)
        self.text, self._values = self._compiler.as_sql()

    @functools.cached_property
    def reader(self) -> _Reader:
        return _Reader(self._compiler, self._compiler.klass_info)

    @functools.cached_property
    def as_text(self) -> str:
        """An expression that has all its rows."""
        names = ", ".join(f"c{place}" for place in range(self._compiler.col_count))
        return f"(WITH found({names}) AS ({self.text}) SELECT {_AS_TEXT[connection.vendor].format(names)} FROM found)"

    def values(self, arguments: Sequence[object]) -> list[Any]:
        return [each.take(arguments) if isinstance(each, _Slot) else each for each in self._values]


class Query(Generic[Row]):
    """`build` is called once, with a stand-in for each argument. It may only compare columns with them."""

    def __init__(self, build: Callable[..., QuerySet[Row, Any]]) -> None:
        self._build = build

    def tuples(self, *arguments: object) -> list[tuple[Any, ...]]:
        """As the database gives them: JSON is text, and SQLite's times name no zone."""
        return _run(self._written.text, self._written.values(arguments))

    def rows(self, *arguments: object) -> list[Row]:
        """Without what `annotate` would add."""
        known: dict[Any, Any] = {}
        return [self._written.reader.read(found, known) for found in self.tuples(*arguments)]

    def of(self, job: Model, *others: object) -> list[Row]:
        """For a query whose first argument is its rows' job, which they then need not read again."""
        rows = self.rows(job.pk, *others)
        for row in rows:
            row._state.fields_cache["job"] = job
        return rows

    def first(self, *arguments: object) -> Row | None:
        return next(iter(self.rows(*arguments)), None)

    def get(self, *arguments: object) -> Row:
        if (row := self.first(*arguments)) is None:
            raise self._written.reader.model.DoesNotExist
        return row

    @functools.cached_property
    def _written(self) -> _Statement:
        places = range(self._build.__code__.co_argcount)
        return _Statement(self._build(*(RawSQL("%s", [_Slot(place)]) for place in places)))


def fingerprints(queries: Sequence[Query[Any]], *arguments: object) -> list[int]:
    """For each query, a number that changes with its rows, within this process. All take one round trip."""
    written = [query._written for query in queries]
    values = [value for each in written for value in each.values(arguments)]
    return [*map(hash, _run(f"SELECT {', '.join(each.as_text for each in written)}", values)[0])]


def _run(text: str, values: list[Any]) -> list[tuple[Any, ...]]:
    cursor: Any
    with connection.cursor() as cursor:
        if cursor.db.vendor == "postgresql":
            # Django's own cursor writes the values into the text. This one sends them apart, and so can prepare it.
            cursor.cursor, text = cursor.db.Database.RawCursor(cursor.db.connection), _numbered(text, len(values))
        cursor.execute(text, values)
        if cursor.db.queries_logged and (logged := cursor.db.queries_log[-1])["sql"] is None:
            logged["sql"] = text  # psycopg keeps none of a prepared statement
        return list(cursor.fetchall()) if text.startswith("SELECT") else []


@functools.cache
def _numbered(text: str, count: int) -> str:
    return text % tuple(f"${number + 1}" for number in range(count))


def ids(found: QuerySet[Any, Any]) -> list[int]:
    """Of a query for `values("id")`, in any order. Thousands come many times faster as one value than as rows."""
    text, values = found.query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {_AS_LIST[connection.vendor].format('id')} FROM ({text}) AS found", values)
        return list(json.loads(cursor.fetchone()[0] or "[]"))


def save(row: Model, names: Iterable[str] = ()) -> None:
    """As `row.save()`, for a row that exists, and whose model has no `save` of its own and no file.

    With `names`, only those fields are saved.
    """
    text, fields = _update(type(row), tuple(names))
    database = connections[DEFAULT_DB_ALIAS]
    _run(text, [*(field.get_db_prep_save(getattr(row, field.attname), database) for field in fields), row.pk])


@functools.cache
def _update(model: type[Model], names: tuple[str, ...]) -> tuple[str, list[Any]]:
    quoted, meta = connection.ops.quote_name, model._meta
    fields: list[Any] = [*map(meta.get_field, names)] or [each for each in meta.concrete_fields if not each.primary_key]
    columns = ", ".join(f"{quoted(str(field.column))} = %s" for field in fields)
    return f"UPDATE {quoted(meta.db_table)} SET {columns} WHERE {quoted(str(meta.pk.column))} = %s", fields
