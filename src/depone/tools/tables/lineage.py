"""Whether a query's result comes from its tables alone, read from DuckDB's parse tree.

A model writes the query, so its literals and aliases are the model's words. Literals may choose rows, but may not
reach the result. Each column is labelled by what it was made from, never by its alias. Whatever is not known here to
be harmless makes the result uncitable, so a new SQL feature fails safe.
"""

import re
from collections.abc import Mapping, Sequence

from depone.core.encoding import Json

_UNKNOWN = "value"
_MAX_LABEL_CHARS = 80

# None of these cuts text up or joins it, which would let a query spell new words out of real ones.
_FUNCTIONS = frozenset(
    """
    count count_star sum avg mean min max median mode stddev stddev_pop stddev_samp variance var_pop var_samp corr
    covar_pop covar_samp regr_slope regr_intercept regr_r2 any_value first last arg_min arg_max min_by max_by argmin
    argmax bool_and bool_or approx_count_distinct row_number rank dense_rank percent_rank cume_dist first_value
    last_value abs ceil ceiling floor trunc sign sqrt ln log log10 exp greatest least lower upper length len unnest
    year quarter month week day dayofweek dayofmonth dayname monthname hour minute second epoch age date trim ifnull -
    """.split()  # noqa: SIM905
)
_SETTING_AT = {
    **dict.fromkeys(["round", "quantile", "quantile_cont", "quantile_disc", "lag", "lead", "nth_value", "nullif"], 1),
    **dict.fromkeys(["date_trunc", "datetrunc", "date_part", "datepart", "date_diff", "datediff"], 0),
    **dict.fromkeys(["time_bucket", "ntile", "if", "count_if", "countif"], 0),
    "strptime": 1,
    "try_strptime": 1,
}
"""Functions with one argument that steers them, and does not show in what they return."""
_TAKES_FLAGS = frozenset({"count", "sum", "if", "ifnull", "greatest", "least", "lag", "lead"})
_ARITHMETIC = frozenset({"+", "-", "*", "/", "//", "%"})
_FLAGS = frozenset({0, 1})
_FACTORS = frozenset({1, 7, 12, 24, 60, 100, 365, 1000, 1024, 3600, 1_000_000})
_TESTS = frozenset({"OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL", "OPERATOR_NOT", "COMPARE_IN", "COMPARE_NOT_IN"})
_PLAIN_TYPE = re.compile(r"u?(tiny|small|big|huge)?int\w*|decimal|numeric|double|float|real|bool\w*|date\w*|time[\w ]*")
_DATE_FORMAT = re.compile(r"(%-?[A-Za-z]|[-/:. ])+")


class UncitableError(Exception):
    """The message says which part of the query is the model's own."""


def labels_for(query: Json, names: Sequence[str], tables: Mapping[str, Sequence[str]]) -> tuple[list[str], list[str]]:
    """A label for each of the result's columns, and the tables that their values come from.

    `names` are the columns' names in the result, and `tables` has the columns of each table.
    Raises UncitableError if anything in the result may come from the query's own text.
    """
    lineage = _Lineage(tables)
    try:
        labels = lineage.query(query, frozenset())
    except RecursionError:
        raise UncitableError("it is nested too deeply to check") from None
    if not lineage.read:
        raise UncitableError("it reads no table")
    if "*" in labels or len(labels) != len(names):
        labels = [lineage.meaning(name) for name in names]
    return labels, list(dict.fromkeys(lineage.read))


class _Lineage:
    def __init__(self, tables: Mapping[str, Sequence[str]]) -> None:
        self.read: list[str] = []
        self._tables = tables
        self._meanings: dict[str, set[str]] = {}
        """Everything that a name has stood for so far, in any scope."""
        self._renamed = False
        """Columns changed places or names wholesale, so no name can be trusted as a label."""
        self._subqueries: set[str] = set()

    def meaning(self, name: str) -> str:
        meanings = self._meanings.get(name.lower(), set())
        return next(iter(meanings)) if len(meanings) == 1 and not self._renamed else _UNKNOWN

    def query(self, node: Json, ctes: frozenset[str]) -> list[str]:
        for cte in node.get("cte_map", {}).get("map", ()):
            self.query(cte["value"]["query_node"], ctes)
            self._rename(cte["value"].get("aliases", ()))
            ctes |= {cte["key"].lower()}
        if node["type"] == "SET_OPERATION_NODE":
            first, *others = [self.query(child, ctes) for child in node["children"]]
            if all(labels == first for labels in others):
                return first
            self._renamed = True
            return ["*"]
        if node["type"] != "SELECT_NODE":
            raise UncitableError("it is recursive, or is not a plain SELECT")
        self._table(node["from_table"], ctes)
        return [self._selected(item, ctes) for item in node["select_list"]]

    def _define(self, name: str, label: str) -> None:
        self._meanings.setdefault(name.lower(), set()).add(label)

    def _rename(self, names: Sequence[str]) -> None:
        for name in names:
            self._define(name, _UNKNOWN)
            self._renamed = True

    def _table(self, node: Json, ctes: frozenset[str]) -> None:
        name, alias = node.get("table_name", "").lower(), node.get("alias", "").lower()
        renames = node.get("column_name_alias", ())
        match node["type"]:
            case "EMPTY":
                return
            case "JOIN":
                self._table(node["left"], ctes)
                self._table(node["right"], ctes)
            case "SUBQUERY":
                self.query(node["subquery"]["node"], ctes)
            case "BASE_TABLE" if name in ctes and "schema_name" not in node:
                pass
            case "BASE_TABLE" if name in self._tables and node.get("schema_name", "main").lower() == "main":
                self.read.append(name)
                for column in self._tables[name]:
                    self._define(column, column)
                if not renames:
                    return
            case "TABLE_FUNCTION" if node["function"]["function_name"].lower() == "unnest":
                label = self._value(node["function"], ctes)
                for column in renames or ["unnest"]:
                    self._define(column, label)
                renames = ()
            case "SHOW_REF":
                raise UncitableError("it only describes a table")
            case _:
                raise UncitableError("its FROM clause has more than tables, joins and subqueries")
        self._rename(renames)
        self._subqueries.add(alias or name)

    def _selected(self, item: Json, ctes: frozenset[str]) -> str:
        if item["class"] == "STAR":
            for replacement in item.get("replace_list", ()):
                self._define(replacement["key"], self._value(replacement["value"], ctes))
            if "rename_list" in item or "alias" in item:
                raise UncitableError("it renames the columns of *")
            return "*"
        label = self._value(item, ctes)
        if "alias" in item:
            self._define(item["alias"], label)
        elif len(item.get("column_names", ())) > 1 and label != _UNKNOWN:
            self._define(item["column_names"][-1], label)
        return label

    def _value(self, node: Json, ctes: frozenset[str], constants: frozenset[int] = frozenset()) -> str:
        """The label of an expression whose value can reach the result. It may be one of `constants`."""
        label = self._describe(node, ctes, constants)
        return label if len(label) <= _MAX_LABEL_CHARS else _UNKNOWN

    def _describe(self, node: Json, ctes: frozenset[str], constants: frozenset[int]) -> str:
        match node["class"]:
            case "CONSTANT":
                return _constant(node["literal"], constants)
            case "COLUMN_REF":
                return self._column([part.lower() for part in node["column_names"]])
            case "FUNCTION" | "WINDOW" if "schema" not in node:
                return self._function(node, ctes)
            case "CAST" if _is_plain(node.get("type_expr", {}).get("type_name", "").lower()):
                return self._value(node["child"], ctes, constants)
            case "CASE":
                branches = [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
                return f"case({', '.join(self._value(branch, ctes, _FLAGS) for branch in branches)})"
            case "SUBQUERY" if node["subquery_type"] == "SCALAR":
                label = self.query(node["subquery"]["node"], ctes)[0]
                return _UNKNOWN if label == "*" else label
            case "SUBQUERY" | "COMPARISON" | "CONJUNCTION" | "BETWEEN":
                return "condition"
            case "OPERATOR" if node["type"] in _TESTS:
                return "condition"
            case "OPERATOR" if node["type"] == "OPERATOR_COALESCE":
                return f"coalesce({', '.join(self._value(child, ctes, _FLAGS) for child in node['children'])})"
            case "OPERATOR" if node["type"] in ("ARRAY_EXTRACT", "STRUCT_EXTRACT"):
                return f"part of {self._value(node['children'][0], ctes)}"
        raise UncitableError("it selects an expression that could make up a value")

    def _column(self, parts: list[str]) -> str:
        # A subquery's own name selects its whole row, with the aliases as keys.
        if parts[-1] in self._subqueries or parts[-1].startswith("unnamed_subquery"):
            raise UncitableError(f'"{parts[-1]}" names a subquery, so give the column or the subquery another name')
        for at, part in enumerate(parts):
            if part in self._meanings and (part not in self._subqueries or at):
                # What follows a column can only be the fields of its own structure.
                fields = [] if parts[-1] in self._meanings else parts[at + 1 :]
                return ".".join([self.meaning(part if fields else parts[-1]), *fields])
        raise UncitableError(f'"{".".join(parts)}" is neither a column of its tables nor an alias')

    def _function(self, node: Json, ctes: frozenset[str]) -> str:
        name = node["function_name"].lower()
        arguments = [argument["expression"] for argument in node.get("arguments", ())]
        if name in _ARITHMETIC and len(arguments) == 2:
            allowed = _FACTORS if name in ("*", "/") else frozenset({1})
            left = self._value(arguments[0], ctes, allowed)
            right = self._value(arguments[1], ctes, frozenset() if left.isdigit() else allowed)
            return f"({left} {name} {right})"
        # WITHIN GROUP (ORDER BY x) makes x the first argument.
        ordered = [order["expression"] for order in node.get("order_bys", {}).get("orders", ())]
        arguments = ordered + arguments if name.startswith("quantile") else arguments + ordered
        if name == "strftime":
            arguments = [item for item in arguments if not _DATE_FORMAT.fullmatch(_text_of(item))]
        elif name in _SETTING_AT:
            arguments = [item for at, item in enumerate(arguments) if at != _SETTING_AT[name]]
        elif name not in _FUNCTIONS:
            raise UncitableError(f'it selects "{name}", which could make up a value')
        constants = _FLAGS if name in _TAKES_FLAGS else frozenset()
        labels = [self._value(argument, ctes, constants) for argument in arguments]
        return "count of rows" if name == "count_star" else f"{name}({', '.join(labels)})"


def _is_plain(type_name: str) -> bool:
    """An ENUM or a STRUCT carries words of its own."""
    return type_name in ("varchar", "text", "string") or bool(_PLAIN_TYPE.fullmatch(type_name))


def _text_of(node: Json) -> str:
    return str(node.get("literal", {}).get("text", ""))


def _constant(literal: Json, allowed: frozenset[int]) -> str:
    if literal["kind"] == "NULL_LITERAL":
        return "null"
    number = re.fullmatch(r"(\d{1,9})(\.0*)?", literal.get("text", ""))
    if number and literal["kind"] != "STRING" and int(number[1]) in allowed:
        return number[1]
    raise UncitableError(f"it selects the literal {literal.get('text', '')[:40]!r}")
