"""Reads from PostgreSQL."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from relay import limits
from relay.store.postgres.schema import lexemes, tag_key
from relay.store.sql import Clause, Run, ScopedQuery, Source


@dataclass
class PostgresReader:
    run: Run
    events_by_root = "events e"

    def among(self, column: str, values: Collection[object]) -> Clause:
        """With one value, an index is read in order."""
        if not values:
            return ("false",)
        return (f"{column} = ?", *values) if len(values) == 1 else (f"{column} = ANY(?)", [*values])

    def has_tag(self, name: str, values: Collection[str]) -> Clause:
        return ("tags && ?::bytea[]", [tag_key(name, value) for value in values])

    def source(self, query: ScopedQuery) -> Source:
        return Source("events e", [], "created_at DESC, id")

    def text_sources(self, query: ScopedQuery, phrases: list[list[str]]) -> Iterator[Source]:
        """The index finds the texts that hold the words, and the text itself shows their order."""
        terms = " & ".join(" & ".join(lexemes(each)) + ":*" for each in phrases)
        in_order = (("strpos(' ' || words, ?) > 0", " " + " ".join(each)) for each in phrases)
        yield Source("events e", [("lexemes @@ ?::tsquery", terms), *in_order], "seq DESC")

    def tag_source(self, name: str, value: str, kind: int | None) -> Source:
        of_kind = [] if kind is None else [("kind = ?", kind)]
        return Source("events e", [self.has_tag(name, [value]), *of_kind], "created_at, seq")

    def page(
        self, source: Source, clauses: Sequence[Clause], limit: int, offset: int = 0
    ) -> list[bytes]:
        found, parameters = source.filtered(*clauses)
        statement = (
            f"SELECT json, created_at, id FROM {found} ORDER BY {source.order} LIMIT ? OFFSET ?"
        )
        return self._until_full(statement, source.order, [*parameters, limit, offset])

    def load(self, sequence: list[int]) -> list[bytes]:
        ranked = "SELECT json, rank FROM unnest(?::bigint[]) WITH ORDINALITY chosen (seq, rank)"
        return self._until_full(f"{ranked} JOIN events USING (seq)", "rank", [sequence])

    def words_between(self, first: int, last: int) -> dict[int, str]:
        statement = "SELECT seq, words FROM events WHERE seq BETWEEN ? AND ? AND words IS NOT NULL"
        return dict(self.run(statement, (first, last), replan=True))

    def record_key(self, key: str) -> bytes:
        """Text cannot hold a NUL."""
        return key.encode(errors="replace")

    def _until_full(self, found: str, order: str, parameters: Sequence[object]) -> list[bytes]:
        total = f"sum(length(json)) OVER (ORDER BY {order} ROWS UNBOUNDED PRECEDING)"
        statement = (
            f"SELECT json FROM (SELECT *, {total} - length(json) AS before FROM ({found}) found) "
            f"sized WHERE before <= {limits.RESULT_BYTES} ORDER BY {order}"
        )
        return [event for (event,) in self.run(statement, parameters, replan=True)]
