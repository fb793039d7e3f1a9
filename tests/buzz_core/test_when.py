from datetime import datetime

import pytest

from buzz_core import when
from buzz_core.errors import InvalidInput

NOW = datetime(2027, 1, 6, 14, 30)  # A Wednesday.


@pytest.mark.parametrize(
    ("text", "moment", "rest"),
    [
        ("20m", "01-06 14:50", ""),
        (" In 2 Hours  check the deploy", "01-06 16:30", "check the deploy"),
        ("3d 4 things", "01-09 14:30", "4 things"),
        ("17:30 go", "01-06 17:30", "go"),
        ("at 9:00", "01-07 09:00", ""),
        ("12am", "01-07 00:00", ""),
        ("tomorrow 3 reviews", "01-07 09:00", "3 reviews"),
        ("Tomorrow at 12:15 PM lunch", "01-07 12:15", "lunch"),
        ("fri 2pm", "01-08 14:00", ""),
        ("wednesday", "01-13 09:00", ""),
        ("on wed 15:00", "01-06 15:00", ""),
        ("2027-01-31 8:05 rent", "01-31 08:05", "rent"),
    ],
)
def test_a_time_is_split_from_its_note(text, moment, rest):
    assert when.split(text, NOW) == (datetime.fromisoformat(f"2027-{moment}").timestamp(), rest)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Start with a time"),
        ("monitor the build", "Start with a time"),
        ("2 more things", "Start with a time"),
        ("25:00", "no such date"),
        ("13pm", "no such date"),
        ("2027-02-30", "no such date"),
        ("today 9:00", "has passed"),
        ("2h later", "only a time"),
    ],
)
def test_what_is_no_time_to_come_is_refused(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        when.parse(text, NOW)
