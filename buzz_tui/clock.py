"""Times as the user reads them."""

from datetime import date, datetime


def time_label(seconds: int) -> str:
    return f"{_local(seconds):%H:%M}"


def day_label(seconds: int) -> str:
    day, today = _local(seconds).date(), date.today()
    if (today - day).days in (0, 1):
        return "Today" if day == today else "Yesterday"
    return f"{day:%a} {day.day} {day:%b}" + ("" if day.year == today.year else f" {day.year}")


def moment_label(seconds: int) -> str:
    return f"{day_label(seconds)} {time_label(seconds)}"


def _local(seconds: int) -> datetime:
    return datetime.fromtimestamp(min(seconds, 2**33))  # An event may claim any date.
