"""Every limit that the relay enforces. docs/relay-protocol.md explains them."""

KIB, MIB = 1024, 1024 * 1024

FRAME_BYTES = 512 * KIB
HTTP_BODY_BYTES = 1 * MIB
CONTENT_BYTES = 256 * KIB
TAGS = 2000
SLOT_BYTES = 1 * KIB
LINKED_FILES = 200
CHANNEL_NAME_CHARACTERS = 200
CHANNEL_TEXT_CHARACTERS = 4000
CLOCK_DRIFT_SECONDS = 900
ERASE_AFTER_SECONDS = 7 * 86_400
"""A deleted channel or repository is kept this long."""

MEMBER_RECORD_SECONDS = 5
"""How long the record of a long list of members may wait, if nobody reads it."""

SUBSCRIPTIONS = 1024
SUBSCRIPTION_ID_BYTES = 256
SUBSCRIPTION_BYTES = 1 * MIB
"""The requests that one socket holds open, together."""
FILTERS = 10
HTTP_FILTERS = 128
"""Buzz's desktop app asks for each channel's last message with a filter of its own."""
THREAD_WINDOWS = 4
FILTER_VALUES = 2000
CHANNELS_PER_REQUEST = 128
SEARCH_CHARACTERS = 500
SEARCH_CANDIDATES = 1000
ROWS = 1000
AMENDMENTS = 10_000
RESULT_BYTES = 4 * MIB
QUERY_SECONDS = 10

CONNECTIONS = 16_384
UNAUTHENTICATED_SOCKETS = 1024
"""Sockets that have not logged in."""
AUTH_SECONDS = 5
BODY_SECONDS = 30
PING_SECONDS = 30
HTTP_REQUESTS = 128
WRITES_IN_FLIGHT = 128
WRITE_BACKLOG_BYTES = 32 * MIB
OUTBOUND_BYTES = 8 * MIB
TOTAL_OUTBOUND_BYTES = 128 * MIB

FEED_ROWS = 1000
FEED_SECONDS = 600
"""A post in the feed between processes is kept until it is past both of these."""
CATCH_UP_BYTES = 64 * MIB
HUNG_SECONDS = 10
"""After this, a hung process loses the writers' lock or the leadership."""
DATABASE_SECONDS = 15
"""How long the database may be silent. It is longer than a wait for the lock, and than a query."""
DATABASE_SECONDS_WHEN_STOPPING = 2

REQUESTS_PER_SECOND = 100
REQUEST_BURST = 2000
CLAIMS_PER_MINUTE = 10
CLAIM_BYTES = 4 * KIB
OPEN_REPORTS = 100
"""For each person, with their agents."""

PAIRING_SOCKETS = 128
PAIRING_SECONDS = 120
PAIRING_FRAME_BYTES = 4 * KIB
PAIRING_FRAMES = 20
PAIRING_EVENTS = 6
"""For each socket, as are the three limits before it."""

HUDDLE_SOCKETS = 1024
HUDDLE_PEERS = 25
AUDIO_FRAME_BYTES = 4 * KIB
HUDDLE_FRAME_BYTES = 8 * KIB
AUDIO_FRAMES_PER_SECOND = 100
AUDIO_FRAME_BURST = 500
AUDIO_BACKLOG_BYTES = 4 * KIB
"""A listener with more than this unsent loses audio, since it would come too late."""
HUDDLE_BACKLOG_BYTES = 256 * KIB
HUDDLE_START_SECONDS = 300
"""How long a new huddle waits for its first peer."""
HUDDLE_GRACE_SECONDS = 30
"""How long it waits after the last peer's connection, or a relay process, is lost."""
HUDDLE_CHECK_SECONDS = 10

WORKFLOWS = 200
"""For each channel, and for each author."""
RUNS_PER_MINUTE = 60
ACTIVE_RUNS = 100
CALLS = 16
CALL_SECONDS = 300
CALL_BYTES = 1 * MIB

REPOS = 100
"""For each key."""
REPO_BYTES = 10 * 1024 * MIB
"""The size of a repository's objects, those of its kept refs included."""
KEPT_REF_SECONDS = 30 * 86_400
PUSH_BYTES = 1024 * MIB
PUSH_REFS = 10_000
REF_BYTES = 255
GIT_REQUEST_BYTES = 10 * MIB
"""A fetch's list of wants, or a push's list of refs."""
GIT_TRANSFERS = 16
GIT_TRANSFERS_OF_A_KEY = 4
GIT_SILENCE_SECONDS = 60
GIT_WAIT_SECONDS = 90
"""How long a transfer waits to start. It is longer than one may stall."""

UPLOADS = 8
UPLOAD_BYTES = 100 * MIB
UPLOAD_BYTES_BY_TYPE = {
    "image/gif": 10 * MIB,
    "image/jpeg": 50 * MIB,
    "image/png": 50 * MIB,
    "image/webp": 50 * MIB,
    "video/mp4": 500 * MIB,
}
THUMBNAIL_SOURCE_PIXELS = 16_000_000
