"""Text files that people saved with an editor or a spreadsheet."""

from pathlib import Path

from charset_normalizer import from_path


def read_text(path: Path) -> str:
    return str(from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best())
