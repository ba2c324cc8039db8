"""A CSV file as people save it: any separator, and perhaps a title above the header."""

import csv
import io
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from workbench.errors import WorkbenchError, first_line

SEPARATORS = ",;\t|"


def read_table(file: Path, is_header: Callable[[list[str]], bool], wanted: str) -> pd.DataFrame:
    """Every cell as text, so that NA and 007 stay labels; by line number and lower-case column."""
    try:
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise WorkbenchError(f'{file.name!r} is not UTF-8 text; save it as "CSV UTF-8".') from None
    header = _find_header(lines, is_header)
    if header is None:
        raise WorkbenchError(
            f"{file.name!r} has no header with {wanted} (it begins {lines[0][:60]!r}); name its "
            'columns so, and save it as "CSV UTF-8".'
        )
    start, separator = header
    try:
        table = pd.read_csv(
            io.StringIO("\n" * start + "\n".join(lines[start:])),
            sep=separator,
            skiprows=start,
            header=None,
            dtype=str,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    except pd.errors.ParserError as error:
        raise WorkbenchError(
            f"{file.name!r} can't be read ({first_line(error)}); "
            f"put quotes around any value that holds {separator!r}."
        ) from None
    table = table.map(str.strip)
    table.index += start + 1
    table.columns = table.iloc[0].str.lower()
    return table.iloc[1:]


def _find_header(
    lines: list[str], is_header: Callable[[list[str]], bool]
) -> tuple[int, str] | None:
    for number, line in enumerate(lines[:50]):
        for separator in SEPARATORS:
            cells = next(
                csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []
            )
            if is_header([cell.strip().lower() for cell in cells]):
                return number, separator
    return None
