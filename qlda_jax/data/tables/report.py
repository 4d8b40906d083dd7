"""The tables that a run leaves for its report, in exhibits.json."""

from typing import Any


def report_table(
    title: str, note: str, columns: list[str], rows: list[list[Any]], shareable: bool = False
) -> dict[str, Any]:
    """Returns a table. A cell may be a list of (text, colour or "struck")."""
    return {"title": title, "note": note, "columns": columns, "rows": rows, "shareable": shareable}
