"""Replace a relay's key, after a leak. One transaction moves all that the old key vouched for."""

from contextlib import suppress
from typing import NamedTuple

from buzz_core.errors import BuzzError
from buzz_core.local.files import write_private
from buzz_core.nostr import Keys, Template
from buzz_core.protocol.chat import channels
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import profiles
from buzz_core.protocol.workflow_secrets import EncryptedSecret
from relay.effects import member_lists, restrictions
from relay.folder import DataFolder
from relay.member_records import outdated_in
from relay.state import StoredEvent
from relay.store import Transaction
from relay.write.write_context import WriteContext


class KeyReplacement(NamedTuple):
    key: str
    revoked_invites: int
    secrets: int


def replace_key(folder: DataFolder) -> KeyReplacement:
    """The new key is on the disk before the commit. `DataFolder` installs it after the commit."""
    new = Keys.generate()
    with folder.require().claim(), folder.store() as store:
        with store.transaction() as transaction:
            folder.check_key(transaction)  # Again under the lock: another replacement may have run.
            old = folder.keys()
            write_private(folder.next_key_file, f"{new.nsec}\n".encode())
            replacement = _move(transaction, old, new)
            if store.feed:  # A gap makes each running process reload, and find its key outdated.
                store.feed.post(store.feed.since(None, transaction)[0] + 2, b"", transaction)
        with store.snapshot() as snapshot:
            folder.check_key(snapshot)
    return replacement


def _move(store: Transaction, old: Keys, new: Keys) -> KeyReplacement:
    as_old, as_new = WriteContext(store, old, old.public), WriteContext(store, new, new.public)
    for place in outdated_in(store, store.directory()):
        member_lists.bring_up_to_date(place, as_old)
    # Posts and system lines keep their ids and signatures, since others refer to them.
    for record in store.replaceable_by(old.public):
        if record.event.kind == Kind.PROFILE:
            as_old.emit(profiles.describe("Buzz (old key)", "This key has been replaced", None))
            as_new.ensure_relay_profile()
        else:
            as_new.discard(record.event)
            as_new.emit(_copy_of(record, store), record.channel)
    secrets = _encrypt_secrets_again(store, old, new)
    as_new.request_cleanup()
    invites = len(store.invites())
    restrictions.ban_for_good(old.public, "The relay's former key", as_new)
    store.put_relay_keys([*(store.relay_keys() or [old.public]), new.public])
    return KeyReplacement(new.public, invites - len(store.invites()), secrets)


def _copy_of(record: StoredEvent, store: Transaction) -> Template:
    """A second later, so that clients prefer it, and runs stay in their order."""
    event, date = record.event, record.event.created_at + 1
    if event.kind == Kind.CHANNEL and (state := store.channel(channels.id_of_record(event))):
        date = max(date, int(state.last_active))  # An import takes it for the last activity.
    return Template(event.kind, event.content, event.tags, date)


def _encrypt_secrets_again(store: Transaction, old: Keys, new: Keys) -> int:
    count = 0
    for entry in store.workflows():
        for name, secret in entry.secrets.items():
            with suppress(BuzzError):  # One that was set on another relay stays unusable.
                value = secret.decrypt(name, entry.workflow, old)
                entry.secrets[name] = EncryptedSecret.of(value, name, entry.workflow, new.public)
                count += 1
        store.put_workflow(entry)
    return count
