"""Durations and times of day, as timedelta64 or as text."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..cells import Cells, is_missing_marker
from .base import NUMBER, ColumnParser, Field

# Units of time, in seconds.
HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
# The mean Gregorian year.
YEAR = 31_556_952
# The fraction of a period that the values must span to cover its cycle.
_MIN_PERIOD_FRACTION = 0.9

_CLOCK_TIME = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([AP]M)?", re.IGNORECASE)
_DAYS_AND_TIME = re.compile(r"(-?\d+) days?(?:,? \+?(.+))?")
_ISO_AMOUNT = r"(?:(-?\d+(?:\.\d+)?){})?"
_ISO_DATE_AMOUNTS = "".join(map(_ISO_AMOUNT.format, "YMWD"))
_ISO_TIME_AMOUNTS = "".join(map(_ISO_AMOUNT.format, "HMS"))
_ISO_DURATION = re.compile(rf"(-?)P(?=.*\d){_ISO_DATE_AMOUNTS}(?:T{_ISO_TIME_AMOUNTS})?")
_ISO_UNITS = (YEAR, YEAR / 12, WEEK, DAY, HOUR, 60, 1)


@dataclass(frozen=True)
class Duration(ColumnParser):
    """Seconds. ``daily`` adds a 24-hour sinusoid, for values that cover one day as times do."""

    daily: bool

    @classmethod
    def infer_from_cells(cls, cells: Cells) -> Self | None:
        has_duration_dtype = cells.values.dtype.kind == "m"
        if cells.categorical or not (has_duration_dtype or cells.has_majority(_is_duration)):
            return None
        seconds = _parse_seconds(cells)
        within_one_day = bool(0 <= np.nanmin(seconds) <= np.nanmax(seconds) < DAY)
        return cls(daily=within_one_day and is_cycle_covered(seconds, DAY))

    @property
    def fields(self) -> list[Field]:
        return [NUMBER] * (3 if self.daily else 1)

    def parse_cells(self, cells: Cells) -> list[np.ndarray]:
        seconds = _parse_seconds(cells)
        return [seconds, *encode_cycle(seconds, DAY)] if self.daily else [seconds]


def is_cycle_covered(seconds: np.ndarray, period: float) -> bool:
    """Return whether ``seconds`` span ``period``, at a resolution that can identify its cycle."""
    min_span = _MIN_PERIOD_FRACTION * period
    distinct = np.unique(seconds[~np.isnan(seconds)])
    if len(distinct) < 2 or distinct[-1] - distinct[0] < min_span:
        return False
    # Values whole periods apart alias the cycle; sparse values at varied phases do not.
    phases = np.unique(np.round(distinct / period % 1 * 24) % 24)
    return len(phases) > 2 or bool(np.median(np.diff(distinct)) < min_span)


def encode_cycle(seconds: np.ndarray, period: float) -> list[np.ndarray]:
    """Return the sine and the cosine of the phase within ``period``."""
    angle = 2 * np.pi * (seconds % period) / period
    return [np.sin(angle), np.cos(angle)]


def parse_clock_time(text: str) -> float | None:
    """Return the seconds in "14:05", "2:05:30.5 PM" or "100:00:00"; None for other formats."""
    if not (match := _CLOCK_TIME.fullmatch(text)):
        return None
    hours, minutes, seconds = (float(amount or 0) for amount in match.groups()[:3])
    if meridiem := match[4]:
        hours = hours % 12 + 12 * (meridiem.upper() == "PM")
    return HOUR * hours + 60 * minutes + seconds


def _is_duration(text: str) -> bool:
    return _parse_duration(text) is not None


def _parse_duration(text: str) -> float | None:
    if match := _ISO_DURATION.fullmatch(text):
        amounts = zip(match.groups()[1:], _ISO_UNITS, strict=True)
        seconds = sum(float(amount or 0) * unit for amount, unit in amounts)
        return -seconds if match[1] else seconds
    if match := _DAYS_AND_TIME.fullmatch(text):
        time = parse_clock_time(match[2] or "0:00")
        return None if time is None else DAY * float(match[1]) + time
    return parse_clock_time(text)


def _parse_seconds(cells: Cells) -> np.ndarray:
    def parse_text(text: str) -> float:
        seconds = np.nan if is_missing_marker(text) else _parse_duration(text)
        if seconds is None:
            raise cells.make_parse_error(text, "durations or times of day")
        return seconds

    if cells.values.dtype.kind == "m":
        return np.asarray(cells.values.astype("m8[us]") / np.timedelta64(1, "s"))
    return cells.map_texts(parse_text)
