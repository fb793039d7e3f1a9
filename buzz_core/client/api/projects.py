"""Make, find and delete projects, and find the repository that a channel stands for."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from buzz_core.client.api.queries import Queries
from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.client.transport.http import HttpClient, PublishReceipt
from buzz_core.errors import Conflict, InvalidInput, NotFound
from buzz_core.nostr import Event
from buzz_core.protocol.git import projects
from buzz_core.protocol.git.repos import Repo, RepoName
from buzz_core.text import one_line


@dataclass(frozen=True)
class ProjectApi:
    http: HttpClient

    async def get(self, slug: str, owner: str) -> Event:
        if project := await self._find(slug, owner):
            return project
        raise NotFound(
            f"There is no project “{one_line(slug, 70)}” with that owner. "
            "`buzz projects list` lists them."
        )

    async def create(
        self, slug: str, members: Sequence[str], fields: Mapping[str, str | None]
    ) -> PublishReceipt:
        """With no members, it gets a repository in its channel."""
        channel = fields.get(projects.CHANNEL)
        if not (members or channel):
            raise InvalidInput("Give --repo, or --channel to make a repository there.")
        projects.create(slug, members, fields)  # Bad input must not leave a repository behind.
        if await self._find(slug, self.http.identity.key):
            raise Conflict("You have that project already. `buzz projects update` changes it.")
        if channel and not members:
            about = fields.get(projects.DESCRIPTION) or ""
            members = [(await self._own_repo(projects.repo_id_for(slug), about, channel)).address]
        return await self.http.publish(projects.create(slug, members, fields))

    async def delete(self, slug: str) -> None:
        me = self.http.identity.key
        await self.http.publish(projects.withdraw(await self.get(slug, me)))
        if await self._find(slug, me):
            raise Conflict("It was changed meanwhile, so it is still there. Delete it again.")

    async def repo_of(self, channel: str) -> RepoName:
        """Of several in a channel, it is the one that a project of that channel lists first."""
        bound = [x for x in await RepositoryApi(self.http).repos() if x.channel == channel]
        if not bound:
            raise InvalidInput(
                "That channel has no repository. Give --repo-id, or use `buzz repos create`."
            )
        chosen = {bound[0].name} if len(bound) == 1 else await self._listed_first(bound, channel)
        if len(chosen) != 1:
            ids = one_line(", ".join(each.id for each in bound), 300)
            raise InvalidInput(f"That channel has several repositories: {ids}. Give --repo-id.")
        return chosen.pop()

    async def _listed_first(self, bound: Sequence[Repo], channel: str) -> set[RepoName]:
        first: set[RepoName] = set()
        for project in await self.http.query_all(projects.everyones()):
            if projects.is_listed_for(project, channel):
                # Anyone can name any channel in a project, so only a maintainer's counts.
                kept = {
                    x.name.address: x.name
                    for x in bound
                    if project.pubkey in (x.owner, *x.maintainers)
                }
                first.update([kept[x] for x in projects.members_of(project) if x in kept][:1])
        return first

    async def _find(self, slug: str, owner: str) -> Event | None:
        return await Queries(self.http).current(projects.owned_by(owner, projects.checked(slug)))

    async def _own_repo(self, id_: str, description: str, channel: str) -> RepoName:
        api = RepositoryApi(self.http)
        with suppress(NotFound):
            repo = await api.repo(id_, self.http.identity.key)
            if repo.channel != channel:
                raise Conflict(
                    f"Your repository “{id_}” is not in that channel. "
                    f"Give --repo {id_} to use it anyway, or choose another name."
                )
            return repo.name
        return await api.create(id_, description, channel)
