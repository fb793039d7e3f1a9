"""What reviewers have said of tasks, and whose word counts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from buzz_core.client.state.people import People
from buzz_core.nostr import Event, Keys
from buzz_core.protocol.tasks import reviews
from buzz_core.protocol.tasks.records import TaskRecord
from buzz_core.protocol.tasks.reviews import TaskRemark
from buzz_core.review.discussion import Comment, Discussion


class RemarkStore:
    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._by_event: dict[str, list[TaskRemark]] = {}
        self._by_subject: defaultdict[str, dict[str, TaskRemark]] = defaultdict(dict)

    def add(self, event: Event) -> set[str]:
        """Return the checkouts that it has news of."""
        if event.id in self._by_event:
            return set()
        remarks = self._by_event[event.id] = reviews.decrypt(event, self._keys)
        for each in remarks:
            self._by_subject[each.subject][each.posted.id] = each
        return {each.checkout for each in remarks}

    def left_in(self, event: Event) -> list[TaskRemark] | None:
        """If some of an event's remarks have been deleted, return the others."""
        carried = self._by_event.get(event.id, [])
        known = (x for y in {x.subject for x in carried} for x in self._by_subject[y].values())
        kept = {each.posted.id for each in reviews.without_deleted([*known])}
        left = [each for each in carried if each.posted.id in kept]
        return left if len(left) < len(carried) else None

    def of(self, record: TaskRecord) -> list[TaskRemark]:
        """Anyone may have written these. See `counted_among`."""
        return list(self._by_subject.get(record.review_subject, {}).values())


def reviewers_of(records: Sequence[TaskRecord]) -> list[str]:
    """The first record is the latest. The owner and the agents come first."""
    latest = records[0]
    askers = (key for record in records for key in record.askers)
    agents = (record.agent for record in records)
    return list(dict.fromkeys([latest.owner, *agents, *askers, *latest.shared_with]))


def counted_among(records: Sequence[TaskRecord], remarks: Iterable[TaskRemark]) -> list[TaskRemark]:
    allowed, subject = set(reviewers_of(records)), records[0].review_subject
    kept = (x for x in remarks if x.subject == subject and x.posted.author in allowed)
    return reviews.without_deleted({each.posted.id: each for each in kept}.values())


def discussion_among(
    people: People, records: Sequence[TaskRecord], remarks: Iterable[TaskRemark]
) -> Discussion:
    """An agent can answer a comment. Only a person resolves one, or gives a verdict."""
    posted = (each.posted for each in counted_among(records, remarks))
    agents = {record.agent for record in records}
    return Discussion.of(
        posted, records[0].changes.tree, lambda key: not (key in agents or people[key].owner)
    )


def waiting_for_agent(people: People, discussion: Discussion) -> list[Comment]:
    return [each for each in discussion.unresolved if not people[each.said[-1].author].owner]
