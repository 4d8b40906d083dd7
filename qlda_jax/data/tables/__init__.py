"""Reads users' tables as they save them: CSV, JSON, workbooks, Parquet, rows or a data frame."""

from qlda_jax.data.tables.cells import (
    as_id,
    as_list,
    as_name,
    as_nested,
    as_text,
    is_blank,
    key_of,
    numbered,
)
from qlda_jax.data.tables.reading import read_columns, read_table
from qlda_jax.data.tables.request import Data, Header, Request, list_names, name_of
from qlda_jax.data.tables.table import Table
from qlda_jax.data.tables.text_files import json_rows, read_lines
from qlda_jax.data.tables.whole import distinct, flat, read_whole

__all__ = [
    "Data",
    "Header",
    "Request",
    "Table",
    "as_id",
    "as_list",
    "as_name",
    "as_nested",
    "as_text",
    "distinct",
    "flat",
    "is_blank",
    "json_rows",
    "key_of",
    "list_names",
    "name_of",
    "numbered",
    "read_columns",
    "read_lines",
    "read_table",
    "read_whole",
]
