"""Read a time to come, as a person types it."""

import re
from datetime import date, datetime, time, timedelta

from buzz_core.errors import InvalidInput

EXAMPLES = "20m, 2h, 3d, 17:30, tomorrow, fri 2pm or 2027-01-31 9:00"

_MORNING = time(9)
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_UNITS = {"m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_END = r"(?=\s|$)"
_SPAN = re.compile(
    rf"(?:in\s+)?(\d{{1,5}})\s*(m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?){_END}", re.I
)
_WEEKDAY = "|".join(f"{day}|{day[:3]}" for day in _DAYS)
_DAY = re.compile(rf"(?:on\s+)?(today|tomorrow|{_WEEKDAY}|\d{{4}}-\d\d-\d\d){_END}", re.I)
_CLOCK = re.compile(rf"(?:at\s+)?(\d\d?)(?=:|\s*[ap]m\b)(?::(\d\d))?(?:\s*([ap])m)?{_END}", re.I)


def split(text: str, now: datetime) -> tuple[int, str]:
    """Return the local time that a text starts with, in Unix seconds, and the rest of the text."""
    text = text.strip()
    if span := _SPAN.match(text):
        seconds = int(span[1]) * _UNITS[span[2][0].lower()]
        return int(now.timestamp()) + seconds, text[span.end() :].strip()
    if day := _DAY.match(text):
        text = text[day.end() :].strip()
    if clock := _CLOCK.match(text):
        text = text[clock.end() :].strip()
    if not (day or clock):
        raise InvalidInput(f"Start with a time, such as {EXAMPLES}.")
    try:
        moment = _next(day[1].lower() if day else "", _time_of(clock) if clock else _MORNING, now)
    except ValueError:
        raise InvalidInput(f"There is no such date or time. Write one like {EXAMPLES}.") from None
    if moment <= now:
        raise InvalidInput("That time has passed. Give a later one.")
    return int(moment.timestamp()), text


def parse(text: str, now: datetime) -> int:
    seconds, rest = split(text, now)
    if rest:
        raise InvalidInput(f"Give only a time, such as {EXAMPLES}.")
    return seconds


def _time_of(clock: re.Match[str]) -> time:
    hour, half = int(clock[1]), (clock[3] or "").lower()
    if half and not 1 <= hour <= 12:
        raise ValueError
    return time(hour % 12 + 12 * (half == "p") if half else hour, int(clock[2] or 0))


def _next(day: str, at: time, now: datetime) -> datetime:
    today = datetime.combine(now.date(), at)
    if day[:1].isdigit():
        return datetime.combine(date.fromisoformat(day), at)
    if day in ("today", "tomorrow"):
        return today + timedelta(days=day == "tomorrow")
    if not day:
        return today + timedelta(days=today <= now)
    weekday = next(number for number, name in enumerate(_DAYS) if name.startswith(day))
    moment = today + timedelta(days=(weekday - now.weekday()) % 7)
    return moment + timedelta(weeks=moment <= now)
