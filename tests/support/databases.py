"""PostgreSQL, DuckDB and SQLite, each with a table to select an expression from."""

import contextlib
import sqlite3
from datetime import date, datetime
from decimal import Decimal

import duckdb
import psycopg

from tests.support import peers

_TYPES = {
    bool: "BOOLEAN",
    int: "BIGINT",
    float: "DOUBLE PRECISION",
    Decimal: "DECIMAL(12, 2)",
    date: "DATE",
    str: "TEXT",
}


def type_of(cells):
    cell = next((cell for cell in cells if cell is not None), "")
    if isinstance(cell, datetime):
        return "TIMESTAMPTZ" if cell.tzinfo else "TIMESTAMP"
    return _TYPES[type(cell)]


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def select(self, expression, columns):
        """`columns` has a list of cells for each name, and its first cell tells its type."""
        names = ", ".join('"' + name.replace('"', '""') + '" ' + type_of(columns[name]) for name in columns)
        self.connection.execute("DROP TABLE IF EXISTS t")
        self.connection.execute(f"CREATE TABLE t (place INTEGER, {names})")
        rows = [(place, *cells) for place, cells in enumerate(zip(*columns.values(), strict=True))]
        if self.dialect == "sqlite":
            rows = [[str(it) if isinstance(it, date | Decimal) else it for it in row] for row in rows]
        marks = ", ".join(["%s" if self.dialect == "postgres" else "?"] * (len(columns) + 1))
        with contextlib.closing(self.connection.cursor()) as cursor:
            cursor.executemany(f"INSERT INTO t VALUES ({marks})", rows)
        found = self.connection.execute(f"SELECT {expression} FROM t ORDER BY place").fetchall()
        return [value for (value,) in found]


@contextlib.contextmanager
def opened(dialect):
    with contextlib.ExitStack() as stack:
        if dialect == "postgres":
            port, _ = stack.enter_context(peers.postgres())
            connection = psycopg.connect(host="127.0.0.1", port=port, user="postgres", autocommit=True)
        else:
            connection = (duckdb if dialect == "duckdb" else sqlite3).connect(":memory:")
        stack.callback(connection.close)
        if dialect != "sqlite":
            connection.execute("SET TimeZone = 'Asia/Kolkata'")  # It must make no difference.
        yield Database(dialect, connection)
