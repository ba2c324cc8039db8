"""CSV files: read as people save them, and written so that spreadsheets run nothing."""

import csv
import io
import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from workbench.errors import WorkbenchError, first_line
from workbench.files import PathLike, target_file, write_for_user

SEPARATORS = ",;\t|"
FORMULA = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[=+@-])')
"""At the start of a cell, or where a spreadsheet that splits at semicolons would start one."""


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


def save_csv(table: pd.DataFrame | pd.Series, path: PathLike) -> Path:
    """Write a table for a spreadsheet. Text that it would run as a formula gets a leading '."""

    def harmless(cell: object) -> object:
        return FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell

    file, flat = target_file(path, ".csv"), pd.DataFrame(table).reset_index(allow_duplicates=True)
    text = flat.rename(columns=harmless).map(harmless).to_csv(index=False, lineterminator="\r\n")
    write_for_user(file, text.encode("utf-8-sig"))
    return file
