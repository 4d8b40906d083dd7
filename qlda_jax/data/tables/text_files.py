"""Reads text files: lines, JSON and CSV."""

import contextlib
import csv
import gzip
import io
import itertools
import json
import pathlib
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from qlda_jax._util.errors import QldaError
from qlda_jax.data.tables.cells import key_of
from qlda_jax.data.tables.request import BATCH_ROWS, MOST_TITLE_LINES, Batch, Request, find_header

MAX_LINE = 2**24  # Characters, also in an item of a JSON list.
_CHUNK = 2**20
_GAP = re.compile(r"[\s\ufeff]*")  # Files joined end to end have a byte-order mark at each joint.
_UNDECODED = re.compile("[\udc80-\udcff]")


def read_lines(path: pathlib.Path, encoding: str | None = None) -> Iterator[str]:
    """Yields the lines of a file, gzipped if its name says so. `encoding` is as in `Request`."""
    with _opened(path, encoding, newline="") as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise _too_long(number)
            if not line.isascii():
                _check_decoded(line, number, encoding)
            yield line


def json_rows(lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    """Yields each line's number and object as it arrives. A list gives its items."""
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        if not (line := line.removeprefix("\ufeff").rstrip("\r\n")).strip():
            continue
        if line.lstrip().startswith("[") and not line.rstrip().endswith("]"):
            line += "\n" + "".join(rest for _, rest in numbered)
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise _not_json(number + getattr(error, "lineno", 1) - 1, error) from None
        yield from ((number, one) for one in (row if isinstance(row, list) else [row]))


def json_items(path: pathlib.Path, encoding: str | None) -> Iterator[tuple[str, int, Any]]:
    """Yields a file's values with their "line", or its lists' with their "item", one at a time."""
    with _opened(path, encoding, newline=None) as text:
        stream, count = _JsonStream(text, encoding), itertools.count(1)
        while mark := stream.peek():
            if mark != "[":
                yield "line", stream.line, stream.value()
                continue
            stream.skip()
            while stream.peek() != "]":
                yield "item", next(count), stream.value()
                if stream.peek() == ",":
                    stream.skip()
                elif stream.peek() != "]":
                    raise QldaError(f"line {stream.line}: expected a comma, or ] to end the list")
            stream.skip()


def csv_batches(path: pathlib.Path, request: Request) -> Iterator[Batch]:
    """Yields the rows below the header."""
    csv.field_size_limit(MAX_LINE)
    lines = read_lines(path, request.encoding)
    top = list(itertools.islice(lines, MOST_TITLE_LINES))
    tried = {separator: [_cells(line, separator) for line in top] for separator in ",;\t|"}
    separator = max(tried, key=lambda own: _merit(tried[own], request))
    above = find_header(tried[separator], request, "line") + 1
    header = tried[separator][above - 1]
    # Savers drop empty cells at the end of a row, but a row without these is broken.
    last = max((i for i, name in enumerate(header) if key_of(name) in request.needed), default=0)
    width, least = len(header), last + (len(header) <= 2)
    below: Iterator[str] = itertools.chain(top[above:], lines)
    # Where the header has spaces after its separators, those in the rows are no part of a cell.
    if keeps_spaces := request.verbatim and f"{separator} " not in top[above - 1]:
        below, again = itertools.tee(below)
    reader = csv.reader(below, delimiter=separator, strict=True, skipinitialspace=True)
    start = above + 1
    while True:
        rows, starts, spanning = [], [], []
        try:
            for cells in itertools.islice(reader, BATCH_ROWS):
                end = above + reader.line_num
                if keeps_spaces:
                    written = list(itertools.islice(again, end - start + 1))
                    cells = _spaced(cells, written, separator)
                if len(cells) != width:
                    cells = _fitted(cells, width, least, f"line {start}", separator)
                if end > start:
                    spanning.append((start, end, cells))
                rows.append(cells)
                starts.append(start)
                start = end + 1
        except csv.Error as error:
            raise QldaError(
                f"line {start}: a quote is not closed where it should be ({error})"
            ) from None
        if not rows:
            return
        columns = list(zip(*rows, strict=True))
        for first, end, cells in spanning:
            if _swallows_rows(cells, separator, columns):
                raise QldaError(
                    f"line {first}: a quote joins the lines up to {end}, though each looks "
                    "like a row. If it is only text, put the cell in quotes and double it"
                )
        yield Batch(list(zip(header, columns, strict=True)), starts, "line")


class _JsonStream:
    """A window on JSON text. Unlike streaming parsers, `json` takes the NaN that Python writes."""

    def __init__(self, text: io.TextIOWrapper, encoding: str | None) -> None:
        self._text, self._encoding, self._decode = text, encoding, json.JSONDecoder().raw_decode
        self._window, self._at, self.line = "", 0, 1

    def peek(self) -> str:
        """Moves to the next character that is no space, and returns it; "" at the end."""
        while True:
            self._move(_GAP.match(self._window, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._window) or not self._refill():
                return self._window[self._at : self._at + 1]

    def skip(self) -> None:
        """Moves past that character."""
        self._at += 1

    def value(self) -> Any:
        """Returns the value that starts here."""
        while True:
            try:
                value, end = self._decode(self._window, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._window) - 16
                if cut and len(self._window) - self._at >= MAX_LINE:
                    raise _too_long(self.line) from None
                if cut and self._refill():
                    continue
                raise _not_json(self.line, error) from None
            except (ValueError, RecursionError) as error:
                raise _not_json(self.line, error) from None
            self._move(end)
            return value

    def _move(self, end: int) -> None:
        self.line += self._window.count("\n", self._at, end)
        self._at = end

    def _refill(self) -> bool:
        rest = self._window[self._at :]
        more = self._text.read(max(_CHUNK, len(rest)))
        self._window, self._at = rest + more, 0
        if not more.isascii():
            _check_decoded(self._window, self.line, self._encoding)
        return bool(more)


@contextlib.contextmanager
def _opened(
    path: pathlib.Path, encoding: str | None, newline: str | None
) -> Iterator[io.TextIOWrapper]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            marked = json.detect_encoding(file.peek(4)[:4])
            chosen = encoding if encoding and marked == "utf-8" else marked
            try:
                text = io.TextIOWrapper(file, chosen, "surrogateescape", newline=newline)
            except LookupError:
                raise QldaError(f"--encoding={encoding} names no encoding; try cp1252") from None
            yield text
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise QldaError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _check_decoded(text: str, line: int, encoding: str | None) -> None:
    if found := _UNDECODED.search(text):
        line += text.count("\n", 0, found.start())
        fix = "save the file as UTF-8"
        if encoding is not None:
            fix += ", or name its encoding, as in --encoding=cp1252 for Western Windows"
        raise QldaError(f"line {line}: not {encoding or 'UTF-8'}; {fix}")


def _too_long(line: int) -> QldaError:
    return QldaError(f"line {line}: over {MAX_LINE:,} characters in a row, which is the limit")


def _not_json(line: int, error: Exception) -> QldaError:
    cause = getattr(error, "msg", "too large or deep")
    return QldaError(f"line {line}: expected a whole JSON object ({cause})")


def _cells(line: str, separator: str) -> list[str]:
    reader = csv.reader([line.replace("\0", "")], delimiter=separator, skipinitialspace=True)
    return next(reader, [])


def _spaced(cells: list[str], lines: list[str], separator: str) -> list[str]:
    """Returns a row with the spaces that begin its cells, unless they stood before a quote."""
    with contextlib.suppress(csv.Error):
        spaced = next(csv.reader(lines, delimiter=separator), [])
        if [cell.lstrip(" ") for cell in spaced] == [cell.lstrip(" ") for cell in cells]:
            return spaced
    return cells


def _merit(rows: list[list[str]], request: Request) -> tuple[int, int]:
    """The right separator brings out the most known names, or else the most cells in each row."""
    widths = sorted(map(len, rows)) or [0]
    score = max(map(request.score, rows), default=0)
    return score, 0 if score else widths[len(widths) // 2]


def _fitted(cells: list[str], width: int, least: int, place: str, separator: str) -> list[str]:
    if any(map(str.strip, cells[width:])) or (len(cells) < least and any(map(str.strip, cells))):
        raise QldaError(
            f"{place}: {len(cells)} cells, but the header has {width}; "
            f"quote any text with {separator!r} or a line break"
        )
    return (cells + [""] * width)[:width]


def _swallows_rows(cells: list[str], separator: str, columns: list[tuple[str, ...]]) -> bool:
    """Whether the lines of a row with a quoted line break are whole rows themselves."""
    lines = [line.split(separator) for line in separator.join(cells).splitlines() if line]
    whole = [line for line in lines if len(line) == len(cells)]
    if len(whole) < 2 or len(whole) <= len(lines) / 2:
        return False
    # Prose has commas by chance, but hardly digits in the same cells as the row, or a column's
    # usual cells.
    numeric = [i for i, cell in enumerate(cells) if "\n" not in cell and re.search(r"\d", cell)]
    alike = all(re.search(r"\d|^$", line[i]) for line in whole for i in numeric)
    usual = (all(line[i] and line[i] in own for line in whole) for i, own in enumerate(columns))
    return separator == "\t" or (alike and (bool(numeric) or any(usual)))
