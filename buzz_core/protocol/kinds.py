"""Event kinds, and the groups that the relay treats alike."""

from enum import IntEnum


class Kind(IntEnum):
    PROFILE = 0
    DELETE = 5
    REACTION = 7
    MESSAGE = 9
    GIFT_WRAP = 1059
    ADD_MEMBER = 9000
    REMOVE_MEMBER = 9001
    EDIT_CHANNEL = 9002
    MODERATE = 9005
    CREATE_CHANNEL = 9007
    DELETE_CHANNEL = 9008
    JOIN = 9021
    LEAVE = 9022
    ADD_POLICY = 10100
    PRESENCE = 20001
    TYPING = 20002
    OBSERVER_FRAME = 24200
    APP_DATA = 30078
    MANAGED_AGENT = 30177
    HIDDEN_DMS = 30622
    CHANNEL = 39000
    ADMINS = 39001
    MEMBERS = 39002
    MESSAGE_V2 = 40002
    EDIT = 40003
    DIFF = 40008
    SYSTEM = 40099
    CANVAS = 40100
    PRESENCE_SNAPSHOT = 40902
    MEMBER_ADDED = 44100
    MEMBER_REMOVED = 44101
    FORUM_POST = 45001
    VOTE = 45002
    FORUM_COMMENT = 45003


FORUM_KINDS = frozenset({Kind.FORUM_POST, Kind.FORUM_COMMENT})
MESSAGE_KINDS = FORUM_KINDS | {Kind.MESSAGE, Kind.MESSAGE_V2, Kind.DIFF}
DELETE_KINDS = frozenset({Kind.DELETE, Kind.MODERATE})
CHANNEL_STATE_KINDS = frozenset({Kind.CHANNEL, Kind.ADMINS, Kind.MEMBERS})
MEMBERSHIP_NOTICE_KINDS = frozenset({Kind.MEMBER_ADDED, Kind.MEMBER_REMOVED})

TIMELINE_KINDS = MESSAGE_KINDS | DELETE_KINDS | {Kind.EDIT, Kind.REACTION, Kind.SYSTEM}
"""All that a client folds into a channel's timeline."""

GLOBAL_KINDS = frozenset({Kind.PROFILE, Kind.ADD_POLICY, Kind.APP_DATA, Kind.MANAGED_AGENT})
"""Stored outside any channel."""

RELAY_ONLY_KINDS = CHANNEL_STATE_KINDS | MEMBERSHIP_NOTICE_KINDS | {Kind.SYSTEM, Kind.HIDDEN_DMS}
"""Signed by the relay, and refused from anyone else."""

ADDRESSED_KINDS = MEMBERSHIP_NOTICE_KINDS | {Kind.GIFT_WRAP, Kind.OBSERVER_FRAME, Kind.HIDDEN_DMS}
"""Readable only by the keys that their `p` tags name."""
