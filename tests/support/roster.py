"""The people of the `closed` relay: its owner, an admin and a member."""

from tests.support.relay import person

ADA, BO, CY = person(), person(), person()
