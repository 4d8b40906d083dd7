"""Columns that nobody asked for, kept as numbers: which cells agree, and what amounts they hold."""

import array
import contextlib
import itertools
import math
from collections.abc import Sequence

import numpy as np

from qlda_jax.data.tables.cells import MISSING, number_reader


class Tag:
    """One such column.

    Attributes:
      first: Its first cell that is not blank.
    """

    def __init__(self) -> None:
        self.first, self._codes = "", array.array("q")
        self._amounts: array.array | None = array.array("d")

    def add(self, texts: Sequence[str], start: int = 0) -> Tag:
        """Takes the stripped cells from row `start` on. Rows that were passed over are blank."""
        self.first = self.first or next(filter(None, texts), "")
        skipped, amounts, self._amounts = start - len(self._codes), self._amounts, None
        self._codes.extend(itertools.repeat(0, skipped))
        self._codes.extend(map(hash, map(str.casefold, texts)))  # The hash of "" is 0.
        if amounts is not None:
            distinct = set(texts) - MISSING
            with contextlib.suppress(ValueError):
                values = dict(zip(distinct, map(number_reader(distinct), distinct), strict=True))
                amounts.extend(itertools.repeat(math.nan, skipped))
                amounts.extend(values.get(text, math.nan) for text in texts)
                self._amounts = amounts
        return self

    @property
    def codes(self) -> np.ndarray:
        """A number per row that is equal where cells agree; 0 is blank."""
        return np.asarray(self._codes)

    @property
    def amounts(self) -> np.ndarray | None:
        """Each row's number, or NaN; None unless the column holds only numbers."""
        return None if self._amounts is None else np.asarray(self._amounts)
