"""A column of numbers, with the separators of any locale. An ambiguous one is rejected."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal

from steerscope.errors import InputError

NUMBER_PATTERN = re.compile(r"([+-]?[.,]?\d(?:[\d.,]|[\s'\u2019]\d{3})*(?:e[+-]?\d{1,3})?)\s*([°º%]?)", re.I)
# By decimal separator. The other of the two may separate thousands.
NOTATIONS = {
    decimal: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)([{decimal}]\d*)?(e.+)?", re.I)
    for decimal, thousands in (".,", ",.")
}
DEFAULT_DECIMAL_SEPARATORS = {",": ".", ";": ","}  # by delimiter, as spreadsheets pair them


def is_number(cell: str) -> bool:
    return _split_unit(cell) is not None


def parse_numbers(cells: Sequence[str], column: str, delimiter: str) -> list[Decimal]:
    """Parse `cells`, for which `is_number` holds. `delimiter` is that of their table."""
    parts = {cell: part for cell in cells if (part := _split_unit(cell))}
    separator = _find_decimal_separator(
        {cell: digits for cell, (digits, _) in parts.items()}, column, delimiter
    )
    numbers = {}
    for cell, (digits, unit) in parts.items():
        number = Decimal(digits.replace("," if separator == "." else ".", "").replace(",", "."))
        if not math.isfinite(number):
            raise InputError(f"'{cell}' in '{column}' is too large.")
        numbers[cell] = number / 100 if unit == "%" else number
    if percentages := [cell for cell, (_, unit) in parts.items() if unit == "%"]:
        # Beside 41%, 0.42 is a fraction, but 42 may be a percentage that lacks its sign.
        limit = max(Decimal(1), *(2 * abs(numbers[cell]) for cell in percentages))
        if outliers := [cell for cell, number in numbers.items() if abs(number) > limit]:
            raise InputError(
                f"'{outliers[0]}' in '{column}' is ambiguous beside '{percentages[0]}': write every value "
                "as a percentage, or none."
            )
    return [numbers[cell] for cell in cells]


def _split_unit(cell: str) -> tuple[str, str] | None:
    match = NUMBER_PATTERN.fullmatch(cell.replace("\N{MINUS SIGN}", "-"))
    if not match:
        return None
    digits = re.sub(r"[\s'\u2019]", "", match[1])
    return (digits, match[2]) if _list_decimal_separators(digits) else None  # not a date such as 1.2.2024


def _list_decimal_separators(digits: str) -> list[str]:
    return [separator for separator, pattern in NOTATIONS.items() if pattern.fullmatch(digits)]


def _find_decimal_separator(digits_by_cell: dict[str, str], column: str, delimiter: str) -> str:
    """A cell such as 0,5 or 1.020,5 determines it. One such as 1.020 is only ever read as a decimal."""
    evidence: dict[str, str] = {}
    ambiguous, has_integer = [], False
    for cell, digits in digits_by_cell.items():
        if len(separators := _list_decimal_separators(digits)) == 1:
            evidence.setdefault(separators[0], cell)
        elif re.search("[.,]", digits):
            ambiguous.append(cell)
        else:
            has_integer = True
    if len(evidence) > 1:
        raise InputError(
            f"'{evidence['.']}' and '{evidence[',']}' in '{column}' are ambiguous together: use one decimal "
            "separator."
        )
    separator = next(iter(evidence), DEFAULT_DECIMAL_SEPARATORS.get(delimiter))
    for cell in ambiguous:
        # No number format writes both 980 and the decimal 1.020, with its trailing zero.
        is_grouped = not evidence and has_integer and digits_by_cell[cell].endswith("0")
        if is_grouped or separator is None or separator not in cell:
            raise InputError(
                f"'{cell}' in '{column}' is ambiguous: write numbers without thousands separators or, if it "
                "is a decimal, with a fourth decimal place."
            )
    return separator or "."
