"""The tables. Script `n` takes format `n` to `n + 1`."""

import hashlib
from collections.abc import Iterable

WRITER_LOCK, LEADER_LOCK = 0x62757A7A01, 0x62757A7A02

_LEXEME_CHARACTERS = 100

MIGRATIONS = (
    """
    CREATE TABLE events (
        seq bigint PRIMARY KEY,
        id bytea NOT NULL UNIQUE,
        author bytea NOT NULL,
        kind integer NOT NULL,
        created_at bigint NOT NULL,
        channel text COLLATE "C" NOT NULL,
        slot text COLLATE "C",
        readers text,
        root text COLLATE "C",
        parent text,
        depth integer NOT NULL,
        top_level boolean NOT NULL,
        hidden boolean NOT NULL,
        json bytea NOT NULL,
        tags bytea[],
        words text COLLATE "C",
        lexemes tsvector
    );
    CREATE INDEX by_channel ON events (channel, created_at DESC, id);
    CREATE INDEX by_kind ON events (kind, channel, created_at DESC, id);
    CREATE INDEX by_time ON events (created_at, id DESC);
    CREATE INDEX by_author ON events (author, kind, created_at);
    CREATE INDEX by_slot ON events (author, kind, slot) WHERE slot IS NOT NULL;
    CREATE INDEX by_root ON events (root, created_at) WHERE root IS NOT NULL;
    CREATE INDEX by_tag ON events USING gin (tags) WITH (fastupdate = off) WHERE tags IS NOT NULL;
    CREATE INDEX by_word ON events USING gin (lexemes) WHERE lexemes IS NOT NULL;

    CREATE TABLE records (sort text, key bytea, value bytea NOT NULL, PRIMARY KEY (sort, key));
    CREATE TABLE audit (
        seq bigint PRIMARY KEY, at bigint, action text, actor bytea, subject bytea, detail text,
        hash bytea
    );

    CREATE TABLE feed (
        number bigint PRIMARY KEY, at timestamptz NOT NULL DEFAULT now(), body bytea NOT NULL
    );
    ALTER TABLE feed ALTER body SET STORAGE EXTERNAL;
    CREATE TABLE logins (id bytea PRIMARY KEY, expires timestamptz NOT NULL)
    """,
    "INSERT INTO records SELECT 'upgrade', '', '1' FROM events LIMIT 1",
)


def tag_key(name: str, value: str) -> bytes:
    """A digest, since an index entry has a greatest size and a tag has none."""
    return hashlib.blake2b(f"{name}\0{value}".encode(), digest_size=16).digest()


def lexemes(words: Iterable[str]) -> list[str]:
    """Quote words as they are: PostgreSQL's parser would split them differently from SQLite."""
    return [f"'{word[:_LEXEME_CHARACTERS]}'" for word in words]
