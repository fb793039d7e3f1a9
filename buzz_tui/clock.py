"""Format times, dates and durations."""

import time
from datetime import date, datetime


def now() -> float:
    return time.time()


def time_label(seconds: int) -> str:
    return f"{_local(seconds):%H:%M}"


def day_label(seconds: int) -> str:
    day = _local(seconds).date()
    today = date.today()
    if name := {0: "Today", 1: "Yesterday", -1: "Tomorrow"}.get((today - day).days):
        return name
    return f"{day:%a} {day.day} {day:%b}" + ("" if day.year == today.year else f" {day.year}")


def moment_label(seconds: int) -> str:
    return f"{day_label(seconds)} {time_label(seconds)}"


def age_label(seconds: int) -> str:
    age = int(now()) - seconds
    units = ((365 * 86_400, "y"), (86_400, "d"), (3600, "h"), (60, "m"))
    return next((f"{age // size}{unit} ago" for size, unit in units if age >= size), "just now")


def duration_label(seconds: int) -> str:
    minutes = seconds // 60
    hours = seconds // 3600
    if hours >= 24:
        return f"{hours // 24}d{hours % 24:02}h"
    return f"{hours}h{minutes % 60:02}m" if hours else f"{minutes}:{seconds % 60:02}"


def since_label(start: int) -> str:
    """The clock of the machine that gave `start` may be ahead."""
    return duration_label(max(int(now()) - start, 0))


def _local(seconds: int) -> datetime:
    return datetime.fromtimestamp(min(seconds, 2**33))  # An event may claim any date.
