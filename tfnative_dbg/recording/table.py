"""Rows by columns, with no need of pandas."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfnative_dbg.errors import Error
from tfnative_dbg.recording import exports

_SHOWN_ROWS = 100


def objects(values: Sequence[Any]) -> NDArray[Any]:
    """A column in which a tuple or a list stays one value."""
    return np.fromiter(values, object, len(values))


class Row(dict[str, Any]):
    """`row.op` is `row["op"]`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Table:
    """Iterating gives rows. `table[3]` is a row, `table["op"]` a column, `table[mask]` a table."""

    def __init__(self, columns: Mapping[str, NDArray[Any]]) -> None:
        self._columns = dict(columns)

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._columns[key]
        if isinstance(key, int | np.integer):
            return Row({name: column.item(key) for name, column in self._columns.items()})
        return type(self)({name: column[key] for name, column in self._columns.items()})

    def __iter__(self) -> Iterator[Row]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<Table of {len(self)} rows: {', '.join(self._columns)}>"

    def to_pandas(self) -> Any:
        try:
            import pandas
        except ImportError:
            raise Error("to_pandas() needs pandas", "pip install pandas") from None
        return pandas.DataFrame(self._columns)

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        return _saved(exports.as_csv(self.columns, self), path)

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        return _saved(exports.as_json(self), path)

    def _repr_html_(self) -> str:
        return exports.as_html(self.columns, self[:_SHOWN_ROWS], max(len(self) - _SHOWN_ROWS, 0))


def _saved(text: str, path: str | os.PathLike[str] | None) -> str:
    try:
        if path is not None:
            Path(path).write_text(text, "utf-8", "backslashreplace", newline="")
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}", "choose another file") from error
    return text


def merge_by_time(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    merged = Table({name: np.concatenate([t[name] for t in tables]) for name in tables[0].columns})
    ordered: Table = merged[np.argsort(merged["time_ns"], kind="stable")]
    return ordered
