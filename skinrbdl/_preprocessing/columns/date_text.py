"""Parsing of date strings, with an optional time and UTC offset."""

import math
import re
from datetime import date, datetime

from ..cells import Cells
from .duration import DAY, HOUR, parse_clock_time

_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)
}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_YEAR_AND_MONTH = re.compile(r"\d{4}-\d\d")
_DATE_COMPONENTS = re.compile(
    r"(\d{4}|\d\d?|[a-z]{3,9})[-/. ]+(\d\d?|[a-z]{3,9})[-/., ]+(\d{4}|\d\d?)"
    r"(?:[T, ]+(\d\d?:\d\d.*?) ?(Z|UTC|GMT|([+-])(\d\d):?(\d\d)?)?)?",
    re.IGNORECASE | re.ASCII,
)
_EPOCH = datetime(1970, 1, 1)

#: Wall-clock seconds since 1970, and the UTC offset in seconds or NaN.
Timestamp = tuple[float, float]


def is_date_like(text: str) -> bool:
    """Also accept two-digit years, so that they raise an error and do not become a category."""
    return any(parse_date(text, day_first, century="20") for day_first in (True, False))


def infer_day_first(cells: Cells) -> bool | None:
    """Return whether the day precedes the month, or None if both orders give the same dates."""
    example_by_order: dict[bool, str] = {}
    ambiguous_text = None
    for text in cells.nonmissing_texts:
        if _ISO_DATE.fullmatch(text):
            continue
        as_day_first = parse_date(text, day_first=True)
        as_month_first = parse_date(text, day_first=False)
        if as_day_first and as_month_first:
            if as_day_first[0] != as_month_first[0]:
                ambiguous_text = text
        elif as_day_first or as_month_first:
            example_by_order[bool(as_day_first)] = text
    if len(example_by_order) > 1:
        problem = (
            f"{example_by_order[True]!r} has the day first and {example_by_order[False]!r} has "
            "the month first"
        )
    elif ambiguous_text and not example_by_order:
        problem = f"no value determines whether {ambiguous_text!r} has the day or the month first"
    else:
        return next(iter(example_by_order), None)
    raise ValueError(
        f"Column {cells.label} holds dates, but {problem}. Write them as YYYY-MM-DD, or convert "
        "the column with an explicit format, as in pandas.to_datetime(column, format='%d/%m/%Y')."
    )


def parse_date(text: str, day_first: bool, century: str = "") -> Timestamp | None:
    """Return None if ``text`` is not a date. A two-digit year is valid only with ``century``."""
    if _YEAR_AND_MONTH.fullmatch(text):
        text += "-01"
    return _parse_iso_date(text) or _parse_date_components(text, day_first, century)


def _parse_iso_date(text: str) -> Timestamp | None:
    if not _ISO_DATE.fullmatch(text):
        return None
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        return None
    offset = parsed.utcoffset()
    seconds = (parsed.replace(tzinfo=None) - _EPOCH).total_seconds()
    return seconds, math.nan if offset is None else offset.total_seconds()


def _parse_date_components(text: str, day_first: bool, century: str) -> Timestamp | None:
    if not (match := _DATE_COMPONENTS.fullmatch(text)):
        return None
    components = match.groups()[:3]
    time, zone, offset_sign, offset_hours, offset_minutes = match.groups()[3:]
    if components[0].isdigit() and len(components[0]) == 4:
        year, month, day = components
    elif components[1].isalpha() or (day_first and components[0].isdigit()):
        day, month, year = components
    else:
        month, day, year = components
    if len(year) == 2:
        year = century + year
    time_of_day = parse_clock_time(time or "0:00")
    if len(year) != 4 or time_of_day is None or time_of_day > DAY:
        return None
    try:
        parsed = date(int(year), _MONTH_NUMBERS.get(month.lower()) or int(month), int(day))
    except ValueError:
        return None
    seconds = DAY * (parsed - _EPOCH.date()).days + time_of_day
    if not zone:
        return seconds, math.nan
    offset = HOUR * int(offset_hours or 0) + 60 * int(offset_minutes or 0)
    return seconds, -offset if offset_sign == "-" else offset
