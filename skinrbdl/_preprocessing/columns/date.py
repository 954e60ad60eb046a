"""Dates and timestamps: a linear time field, and the seasonal cycles that the fit covers."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from ..cells import Cells, is_missing_marker
from . import date_text
from .base import CODE, NUMBER, TIME, UNKNOWN, ColumnParser, Field
from .duration import DAY, HOUR, WEEK, YEAR, encode_cycle, is_cycle_covered

# The weekday of a missing date.
_MISSING_WEEKDAY = 7
# In seconds since 1970, just inside the year 1, where Python's dates begin.
_MIN_TIMESTAMP = -62_135_000_000
# Just inside the year 9999, where they end.
_MAX_TIMESTAMP = 253_402_000_000
# UTC offsets change only at multiples of this many seconds.
_TRANSITION_INTERVAL = 1800


@dataclass(frozen=True)
class Date(ColumnParser):
    """All fields use wall-clock time, which human activity and opening hours follow.

    Attributes
    ----------
    day_first : True for 31/12/2021 and False for 12/31/2021; None if the fit had neither format.
    zone : the name of the fit's time zone, if it had one.
    utc_offsets : the UTC offsets in the fit, in seconds.
    daily, yearly : whether the fit covers that cycle.
    weekdays : the weekdays in the fit, with Monday as 0; empty if it covers no weekly cycle.
    day_code_origin : the day whose code is 0, in days since 1970.
    """

    day_first: bool | None
    zone: str | None
    utc_offsets: list[float]
    daily: bool
    yearly: bool
    weekdays: list[float]
    day_code_origin: int = _MIN_TIMESTAMP // DAY

    @classmethod
    def infer_from_cells(cls, cells: Cells) -> Self | None:
        has_date_dtype = cells.values.dtype.kind == "M"
        if cells.categorical or not (has_date_dtype or cells.has_majority(date_text.is_date_like)):
            return None
        day_first = None if has_date_dtype else date_text.infer_day_first(cells)
        seconds, offsets = _parse_timestamps(cells, day_first)
        weekly = is_cycle_covered(seconds, WEEK)
        return cls(
            day_first=day_first,
            zone=cells.zone if cells.zone and cells.zone in available_timezones() else None,
            utc_offsets=np.unique(offsets[~np.isnan(offsets)]).tolist(),
            daily=is_cycle_covered(seconds, DAY),
            yearly=is_cycle_covered(seconds, YEAR),
            weekdays=np.unique(_compute_weekdays(seconds)).tolist() if weekly else [],
        )

    @property
    def fields(self) -> list[Field]:
        fields = [TIME, CODE]
        if self.daily:
            fields += [NUMBER, NUMBER, CODE]
        if self.weekdays:
            fields.append(Field("code", len(self.weekdays)))
        if self.yearly:
            fields += [NUMBER, NUMBER, CODE, CODE, CODE]
        return fields

    def parse_cells(self, cells: Cells) -> list[np.ndarray]:
        """Return sinusoids for smooth cycles, and codes for single days, hours and holidays."""
        seconds = self._compute_local_seconds(cells)
        days = seconds // DAY
        weekdays = _compute_weekdays(seconds)
        fields = [seconds, days - self.day_code_origin]
        if self.daily:
            hour_of_week = seconds % WEEK // HOUR
            fields += [*encode_cycle(seconds, DAY), hour_of_week]
        if self.weekdays:
            weekday_codes = np.full(_MISSING_WEEKDAY + 1, UNKNOWN)
            weekday_codes[np.array(self.weekdays, dtype=int)] = np.arange(len(self.weekdays))
            fields.append(weekday_codes[weekdays])
        if self.yearly:
            month_starts = np.nan_to_num(days).astype(int).astype("M8[D]").astype("M8[M]")
            month = month_starts.astype(int) % 12
            day_of_month = days - month_starts.astype("M8[D]").astype(int)
            # Some holidays have a fixed date, and others a fixed weekday, as a fourth Thursday.
            fixed_date_code = 31 * month + day_of_month
            nth_weekday_code = 35 * month + 7 * (day_of_month // 7) + weekdays
            fields += [
                *encode_cycle(seconds, YEAR),
                fixed_date_code,
                nth_weekday_code,
                day_of_month,
            ]
        return fields

    def _compute_local_seconds(self, cells: Cells) -> np.ndarray:
        """Return (n,) wall-clock seconds since 1970, converted to the fit's time zone."""
        day_first = self.day_first
        if day_first is None and cells.values.dtype.kind != "M":
            day_first = date_text.infer_day_first(cells)
        seconds, offsets = _parse_timestamps(cells, day_first)
        is_aware = ~np.isnan(offsets)
        offsets = offsets[is_aware]
        utc_seconds = seconds[is_aware] - offsets
        if self.zone and cells.zone != self.zone:
            seconds[is_aware] = utc_seconds + _compute_utc_offsets(ZoneInfo(self.zone), utc_seconds)
        elif self.utc_offsets and not self.zone:
            is_known = np.isin(offsets, self.utc_offsets)
            seconds[is_aware] = utc_seconds + np.where(is_known, offsets, self.utc_offsets[0])
        return seconds


def _parse_timestamps(cells: Cells, day_first: bool | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's wall-clock seconds since 1970, and its UTC offset or NaN, each (n,)."""

    def parse_text(text: str) -> date_text.Timestamp:
        if is_missing_marker(text):
            return np.nan, np.nan
        timestamp = date_text.parse_date(text, bool(day_first))
        if timestamp is None:
            raise cells.make_parse_error(text, "dates", "Write it as YYYY-MM-DD")
        return timestamp

    if cells.values.dtype.kind != "M":
        seconds, offsets = cells.map_texts(parse_text).T
        return seconds, offsets
    seconds = _to_seconds(cells.values)
    if cells.local_times is None:
        return seconds, np.full_like(seconds, np.nan)
    local_seconds = _to_seconds(cells.local_times)
    return local_seconds, (local_seconds - seconds).round()


def _to_seconds(dates: np.ndarray) -> np.ndarray:
    seconds = (dates.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    return np.asarray(seconds.clip(_MIN_TIMESTAMP, _MAX_TIMESTAMP))


def _compute_weekdays(seconds: np.ndarray) -> np.ndarray:
    # 1970-01-01 was a Thursday.
    return np.nan_to_num((seconds // DAY + 3) % 7, nan=_MISSING_WEEKDAY).astype(int)


def _compute_utc_offsets(zone: ZoneInfo, utc_seconds: np.ndarray) -> np.ndarray:
    interval_starts, inverse = np.unique(
        utc_seconds // _TRANSITION_INTERVAL * _TRANSITION_INTERVAL, return_inverse=True
    )
    offsets = [
        offset.total_seconds()
        for start in interval_starts.clip(_MIN_TIMESTAMP, _MAX_TIMESTAMP)
        if (offset := datetime.fromtimestamp(start, zone).utcoffset()) is not None
    ]
    return np.asarray(np.array(offsets)[inverse])
