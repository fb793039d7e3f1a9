"""Every write to a store."""

import time

import msgspec

from buzz_core.protocol.people.member_changes import MemberChange, applied
from buzz_core.protocol.people.moderation import LogEntry, Report, Restriction
from relay import audit
from relay.audit import AuditLink
from relay.huddle_state import Huddle
from relay.state import GLOBAL, Blob, ChannelState, Invite, RepoState, Roster, repo_place
from relay.store.snapshot import DecodedLists, Record, Snapshot
from relay.store.sql import MAX_BUFFERED, SqlReader, SqlWriter
from relay.workflow_state import RunState, StoredWorkflow


class Transaction(Snapshot):
    """A snapshot that can be written to. Its lookups see its own writes."""

    def __init__(self, sql: SqlReader, events: SqlWriter, decoded: DecodedLists) -> None:
        """`decoded` is that of the last transaction that committed. This one may change it."""
        super().__init__(sql)
        self.decoded = decoded
        self._has_checked_version = False
        self.events = events
        self._last_link = events.last_link
        self._unwritten_links: list[AuditLink] = []
        self._records_put = 0

    @property
    def writes(self) -> int:
        """A number that changes with every write."""
        # Every write is a record or is audited. Rows leaving a buffer are an earlier job's writes.
        return self._records_put + (self._last_link.seq if self._last_link else 0)

    def has(self, event_id: str) -> bool:
        return event_id not in self.events.absent and super().has(event_id)

    def flush(self) -> None:
        """Let `links` and searches see what has been written. Other lookups always do."""
        self.events.flush(self._unwritten_links)
        self._unwritten_links = []

    def audit(self, action: str, actor: str, subject: str, detail: str) -> None:
        keys = bytes.fromhex(actor), bytes.fromhex(subject)
        now = int(time.time())
        self.put_link(audit.link(self._last_link, now, str(action), *keys, str(detail)))

    def put_link(self, link: AuditLink) -> None:
        self._last_link = link
        self._unwritten_links.append(link)
        if len(self._unwritten_links) >= MAX_BUFFERED:
            self.flush()

    def put_channel(self, state: ChannelState) -> None:
        self._lists().channels[state.info.id] = state
        self._put_in_directory("channel", state.info.id, state)
        if state.info.participants:
            self._put("dm", " ".join(sorted(state.info.participants)), state.info.id)

    def put_repo(self, state: RepoState) -> None:
        self._put_in_directory("repo", repo_place(state.info.id), state)

    def put_owner(self, agent: str, owner: str) -> None:
        self._put("owner", agent, owner)

    def put_roster(self, roster: Roster) -> None:
        self._lists().roster = roster
        self._put_in_directory("roster", "", roster)

    def change_member(self, change: MemberChange) -> None:
        """Change a long list without writing it. The caller stores the change's event."""
        if change.channel == GLOBAL:
            self._lists().roster = applied(self.roster(), [change])
        elif state := self.channel(change.channel):
            members = applied(state.members, [change])
            self._lists().channels[change.channel] = msgspec.structs.replace(state, members=members)
        self._raise_version()

    def put_bans(self, keys: frozenset[str]) -> None:
        self._put_in_directory("bans", "", sorted(keys))

    def put_restriction(self, restriction: Restriction) -> None:
        self._put("restriction", restriction.pubkey, restriction)

    def put_report(self, report: Report) -> None:
        self._put("report", report.report_event_id, report)

    def put_reports_counted_for(self, key: str, event_ids: list[str]) -> None:
        self._put("open_reports", key, event_ids)

    def put_log_entry(self, entry: LogEntry) -> None:
        self._put("moderation_log", entry.id, entry)

    def put_huddle(self, huddle: Huddle) -> None:
        if self.huddle(huddle.room) is None:
            self._put("rooms", huddle.parent, [*self.rooms_of(huddle.parent), huddle.room])
        self._put("huddle", huddle.room, huddle)

    def drop_huddles_of(self, channel: str) -> None:
        """Forget that a channel was a room, or had any."""
        self._drop("huddle", channel)
        self._drop("rooms", channel)

    def put_imported_keys(self, keys: list[str]) -> None:
        self._put("imported_keys", "", keys)

    def put_relay_keys(self, keys: list[str]) -> None:
        self._put("relay_keys", "", keys)

    def put_icon(self, url: str) -> None:
        self._put("icon", "", url)

    def put_claim(self, key: str, digest: str) -> None:
        """Note which invite admitted a key."""
        self._put("claim", key, digest)

    def put_invite(self, invite: Invite) -> None:
        self._put("invite", invite.digest, invite)

    def drop_invite(self, digest: str) -> None:
        self._drop("invite", digest)

    def put_blob(self, blob: Blob) -> None:
        self._put("blob", blob.sha256, blob)

    def drop_blob(self, sha256: str) -> None:
        """Its file is then among the `erased_files`."""
        self._drop("blob", sha256)
        self._put("erased_file", sha256, None)

    def drop_erased_file(self, sha256: str) -> None:
        self._drop("erased_file", sha256)

    def drop_repo(self, place: str) -> None:
        self._drop("repo", place)
        self._raise_version()

    def put_cleanup_token(self, token: str | None) -> None:
        if token:
            self._put("cleanup", "", token)
        else:
            self._drop("cleanup", "")

    def mark_upgraded(self) -> None:
        self._drop("upgrade", "")

    def put_workflow(self, entry: StoredWorkflow) -> None:
        self._put("workflow", entry.workflow.id, entry)

    def drop_workflow(self, id_: str) -> None:
        self._drop("workflow", id_)

    def put_run(self, run_state: RunState) -> None:
        self._put("run", run_state.run.id, run_state)

    def drop_run(self, id_: str) -> None:
        self._drop("run", id_)

    def put_record(self, record: Record) -> None:
        self._sql.run(
            "INSERT INTO records VALUES (?, ?, ?) "
            "ON CONFLICT (sort, key) DO UPDATE SET value = excluded.value",
            (record.sort, self._sql.record_key(record.key), record.value),
        )

    def _drop(self, sort: str, key: str) -> None:
        statement = "DELETE FROM records WHERE sort = ? AND key = ?"
        self._sql.run(statement, (sort, self._sql.record_key(key)))

    def _put_in_directory(self, sort: str, key: str, value: object) -> None:
        self._put(sort, key, value)
        self._raise_version()

    def _raise_version(self) -> None:
        lists = self._lists()
        lists.version += 1
        self._put("version", "", lists.version)

    def _lists(self) -> DecodedLists:
        if not self._has_checked_version:
            self._has_checked_version = True
            if (version := self.version()) != self.decoded.version:  # Another process wrote.
                self.decoded = DecodedLists(version)
        return self.decoded

    def _put(self, sort: str, key: str, value: object) -> None:
        self._records_put += 1
        self.put_record(Record(sort, key, msgspec.json.encode(value)))
