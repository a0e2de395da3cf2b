"""Text files that people saved with an editor or a spreadsheet."""

from pathlib import Path

from bs4 import UnicodeDammit


def read_text(path: Path) -> str:
    """By the byte-order mark if there is one, else UTF-8, else as Excel saves it on Windows."""
    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
