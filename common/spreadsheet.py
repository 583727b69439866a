"""Keeping users' text as text in CSV files."""


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula; an apostrophe stops it."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
