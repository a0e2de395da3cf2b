"""Plain columns, which stay whole in a log file or a pipe."""

from collections.abc import Iterable


def print_table(titles: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    lines = [list(titles), *([_text(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _text(cell: object) -> str:
    return "-" if cell is None else str(round(cell, 3) if isinstance(cell, float) else cell)
