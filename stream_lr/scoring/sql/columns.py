"""Reads a column of any type as `rows.cells` reads a cell.

PostgreSQL checks the types of branches that it never takes, so all that may be of any type goes through text.
"""

import re
import unicodedata
from collections.abc import Collection

from stream_lr.errors import StreamLRError
from stream_lr.rows.amounts import ENGLISH, currency_of
from stream_lr.rows.cells import DECIMAL, FLOAT_MAX, SPACES, read_label, read_number
from stream_lr.scoring.sql.sharing import Sharing
from stream_lr.scoring.sql.syntax import DIGITS, IN_SQLITE, among, case, chained, double, number, text
from stream_lr.settings.commands import Dialect

_NAME_BYTES = 63  # PostgreSQL cuts a longer name short.
_FEW_LEVELS = 16  # DuckDB works out the subject of a CASE again for each branch.
_WHOLE = re.compile(r"-?[0-9]+")
_TRUTHS = {"true": {"yes", "y", "t", "on", "1"}, "false": {"no", "n", "f", "off", "0"}}
_FAILURE = "abs(-9223372036854775807 - 1)"  # SQLite has no other way to fail from within an expression.


class Columns:
    def __init__(self, dialect: Dialect, share: Sharing) -> None:
        self._dialect, self._share = dialect, share
        self._quoted: dict[str, str] = {}
        self._own_levels: set[str] = set()  # Columns that may hold their own names.

    def _column(self, name: str) -> str:
        if not name or "\0" in name:
            raise StreamLRError(f"No column can have the name {name!r}; learn again with that field renamed.")
        mark = "`" if self._dialect == "sqlite" else '"'
        return self._quoted.setdefault(name, mark + name.replace(mark, 2 * mark) + mark)

    def _raw(self, name: str) -> str:
        return f"CAST({self._column(name)} AS TEXT)"

    def text(self, name: str) -> str:
        """Trimmed, or NULL."""
        spelled = {"postgres": " || ".join(f"chr({ord(space)})" for space in SPACES)}
        spelled |= {"duckdb": spelled["postgres"], "sqlite": f"char{tuple(map(ord, SPACES))}"}
        # The line breaks come first, or an editor would strip the others as the end of a line.
        spaces = spelled.get(self._dialect, text("\n\r" + SPACES.replace("\r\n", "")))
        return self._share(f"trim({self._raw(name)}, {spaces})")

    def label(self, name: str, levels: Collection[str], missing: Collection[str] = ()) -> str:
        """As far as it takes to tell these levels apart. Empty for NULL, and for `missing` in any case."""
        cell = self.text(name)
        self._share.needs_names |= len(levels) > _FEW_LEVELS and self._dialect in ("portable", "duckdb")
        if name in levels:
            self._own_levels.add(name)
        branches = [(among(f"lower({cell})", missing), "''")] if missing else []
        if "true" in levels or "false" in levels:
            branches.append((among(f"lower({cell})", ("true", "false")), f"lower({cell})"))
            truths = (pair for pair in (("1", "true"), ("0", "false")) if pair[0] not in levels)
            if self._dialect in ("portable", "sqlite"):  # It has no other booleans.
                branches += [(f"{IN_SQLITE} AND {cell} = '{digit}'", text(word)) for digit, word in truths]
        if any(map(_WHOLE.fullmatch, levels)):
            branches.append(whole_number(cell))
        return self._share(case(branches, f"COALESCE({cell}, '')"))

    def number(self, name: str, unit: str | None = None, *, may_be_boolean: bool = True) -> str:
        """A finite double, or NULL."""
        column, cell = self._column(name), self.text(name)
        branches, value = [], double(cell)
        if self._dialect == "duckdb":
            typed = f"TRY_CAST({column} AS DOUBLE)"
            branches.append((f"typeof({column}) <> 'VARCHAR' AND isfinite({typed})", typed))
        elif self._dialect == "sqlite":
            size = f"abs({double(column)}) <= {number(FLOAT_MAX)}"
            branches.append((f"typeof({column}) IN ('integer', 'real') AND {size}", double(column)))
        elif not (may_be_boolean or unit):  # PostgreSQL casts neither a boolean nor money.
            # As text, SQLite's doubles would lose two digits.
            value = case([(f"{cell} = {self._raw(name)}", double(column))], value)
        branches.append((self._is_decimal(cell), value))
        if unit:
            branches.append(self._amount(cell, unit))
        truth = case([("'true'", number(1)), ("'false'", number(0))], of=f"lower({cell})")
        return self._share(case(branches, truth))

    def _is_decimal(self, cell: str) -> str:
        """Other text would be an error to cast or, in SQLite, 0."""
        if self._dialect in ("postgres", "duckdb"):
            return f"{cell} ~ " + text(f"^{DECIMAL}$".replace("\\.", "[.]"))
        single = f"replace(replace({cell}, '..', 'x'), '--', 'x')"
        rest = f"trim(ltrim(ltrim(ltrim({single}, '+-'), {DIGITS}), '.'), {DIGITS})"
        tests = [
            among(f"lower({rest})", ("", "e", "e+", "e-")),
            f"ltrim(substr(ltrim({cell}, '+-.') || 'x', 1, 1), {DIGITS}) = ''",
            f"rtrim({cell}, 'eE+-') = {cell}",
        ]
        return " AND ".join(tests)

    def _amount(self, cell: str, unit: str) -> tuple[str, str]:
        """When `rows.amounts` would read the text in this unit, and its value."""
        share, currency = self._share, currency_of(unit)
        tidy = f"replace({cell}, '−', '-')"
        for space in " \u00a0\u202f":
            tidy = f"replace({tidy}, '{space}', '')"
        bare = tidy = share(tidy)
        parts = [part for part in (currency, unit.removeprefix(currency)) if part]
        plural = [parts[-1] + "s"] * bool(re.search("[a-z]{2}$", unit))
        for part in (*plural, *reversed(parts)):
            bare = f"replace({bare}, {text(part)}, '')"
        bare = share(bare)
        tests = [f"length({tidy}) - length({bare}) BETWEEN {len(unit)} AND {len(unit) + len(plural)}"]
        if currency:
            is_debt = f"{bare} = '(' || trim({bare}, '()') || ')'"
            bare = share(case([(is_debt, f"'-' || trim({bare}, '()')")], bare))
        digits = share(f"ltrim({bare}, '+-')")
        # A comma is before the last three digits of the whole number. In 1,5 it would be a decimal mark.
        fraction = share(f"ltrim({digits}, '0123456789,''’')")
        last = f"substr('    ' || {digits}, length({digits}) - length({fraction}) + 1, 1)"
        tests.append(f"({last} = ',' OR replace({digits}, ',', '') = {digits})")
        marks = [] if ENGLISH.fullmatch(currency) else [",", "."][: 1 + bool(currency)]
        for mark in marks:  # As in 1,234 or 1.234, which may be either.
            lone = f"ltrim({digits}, {DIGITS})"
            tests.append(
                f"NOT (length({digits}) BETWEEN 5 AND 7 AND substr({digits}, 1, 1) <> '0' "
                f"AND length({lone}) = 4 AND rtrim({lone}, {DIGITS}) = '{mark}')"
            )
        plain = share(f"replace(replace(replace({bare}, ',', ''), '''', ''), '’', '')")
        return " AND ".join([*tests, self._is_decimal(plain)]), double(plain)

    def checked(self, sql: str) -> str:
        """The expression, once all its columns are known. SQLite takes an unknown "name" for text."""
        self._check_names()
        names = [name for name in self._quoted if name not in self._own_levels]
        if self._dialect != "portable" or not names:
            return sql
        lacks_one = chained(" OR ", [f"{self._raw(name)} = {text(name)}" for name in names])
        return (
            f"CASE WHEN {IN_SQLITE} AND {lacks_one}\n  THEN {_FAILURE} /* no such column */\nELSE {sql} END"
        )

    def _check_names(self) -> None:
        seen: dict[tuple[str, bytes], str] = {}
        for name in self._quoted:
            forms = {"postgres": name.encode()[:_NAME_BYTES], "others": name.encode().lower()}
            if self._dialect != "portable":
                del forms["others" if self._dialect == "postgres" else "postgres"]
            for form in forms.items():
                if (other := seen.setdefault(form, name)) != name:
                    where, cure = ("PostgreSQL", "duckdb or sqlite")
                    if form[0] == "others":
                        where, cure = "DuckDB and SQLite", "postgres"
                    raise StreamLRError(
                        f"In {where}, {other!r} and {name!r} would be one column; use --dialect {cure}, "
                        "or learn again with one of them renamed."
                    )


def whole_number(cell: str) -> tuple[str, str]:
    """When text is such as 7.0, and that as 7."""
    ends_so = f"rtrim(ltrim({cell}, '-0123456789'), '0') = '.' AND rtrim({cell}, '.') = {cell}"
    return ends_so, f"rtrim(rtrim({cell}, '0'), '.')"


def spellings(levels: Collection[str]) -> dict[str, str]:
    """The level of each text that a database may give for one.

    A file's column of yes and no is imported as booleans, which must not all count as an unseen level.
    """
    truths = {truth: it for truth, words in _TRUTHS.items() for it in levels if it.lower() in words}
    are_all_truths = {*truths.values(), ""}.issuperset(levels)
    return text_spellings(levels) | (truths if are_all_truths else {})


def text_spellings(levels: Collection[str]) -> dict[str, str]:
    found = {}
    for level in levels:
        found[unicodedata.normalize("NFD", level)] = level
        if level and read_label(value := read_number(level)) == level:
            short = f"{value:.15g}"  # How PostgreSQL or SQLite writes a double.
            if float(short) == value or not value.is_integer():
                found[short] = found[re.sub(r"^(-?[0-9])e", r"\1.0e", short)] = level
    return found | {level: level for level in levels}
