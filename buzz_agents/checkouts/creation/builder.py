"""Fill a new checkout's folder, from the owner's project or from another checkout."""

import os
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from buzz_agents.checkouts import folders, git, own_clone
from buzz_agents.checkouts.creation import git_index
from buzz_agents.checkouts.creation.file_copier import CopiedFile, FileCopier
from buzz_agents.checkouts.creation.git_index import IndexEntry
from buzz_agents.checkouts.git_states import GitStates
from buzz_agents.checkouts.info import CheckoutInfo, Snapshot
from buzz_agents.checkouts.paths import CheckoutPaths
from buzz_agents.checkouts.snapshots import contents, trees
from buzz_agents.checkouts.source import project_ids, project_settings
from buzz_agents.checkouts.source.owner_repository import GITLINK, OwnerRepository, Tree, tree_in
from buzz_agents.checkouts.source.survey import ProjectSurvey
from buzz_agents.sandbox.support import SandboxSupport

_NO_SYNC = ("-c", "core.fsync=none")
"""The copied files are not waited for either."""


class CheckoutBuilder:
    def __init__(
        self,
        paths: CheckoutPaths,
        final: CheckoutPaths,
        support: SandboxSupport | None,
        branch: str,
    ) -> None:
        """All is made in `paths`, which the caller then renames to `final`."""
        self._paths, self._final, self._support, self._branch = paths, final, support, branch
        self._git_folder = paths.work / ".git"
        paths.work.mkdir()

    def from_project(self, root: Path, left_out: Collection[Path], id_cache: Path) -> CheckoutInfo:
        settings = project_settings.read(root)
        owner = OwnerRepository(root, self._support)
        survey = ProjectSurvey(owner, self._support, left_out)
        copier = FileCopier(root, self._paths.work, owner.object_format)
        with ThreadPoolExecutor() as pool:
            project_id = pool.submit(project_ids.id_of, owner, id_cache)
            cloned = pool.submit(own_clone.make, self._git_folder, owner, self._branch)
            copies = copier.copy(survey.files)
        cloned.result()
        copier.copy(survey.ignored_files)
        self._add_links_and_folders(survey)
        rules = owner.ignore_rules + own_clone.ignore_rules_for(sorted(survey.excluded))
        (self._git_folder / "info/exclude").write_bytes(rules)
        index = git_index.encoded(_clones_entries(owner, survey, copies), owner.object_format)
        (self._git_folder / "index").write_bytes(index)
        trees.make(self._paths, owner.object_format, rules)
        notes = [*settings.notes, *survey.notes]
        if under_way := owner.under_way:
            notes.append(
                f"A {under_way} was under way in the project. The task has the files as they "
                f"were, with any conflict markers, but not the {under_way} itself."
            )
        info = CheckoutInfo(
            task_id="",
            root=os.fsencode(root),
            folder=b"",
            branch=self._branch,
            base_commit=owner.head,
            base_branch=git.shown(os.fsencode(owner.branch)),
            project_id=project_id.result(),
            created_at=0,
            version=0,
            setup_command=settings.setup_command,
            notes=tuple(notes),
            object_format=owner.object_format,
            borrowed=tuple(map(os.fsencode, owner.object_folders)),
            nested_objects=tuple(map(os.fsencode, survey.nested_objects)),
            shared=tuple(survey.shared),
            copied=tuple(sorted(survey.copied)),
            left_out=tuple(map(os.fsencode, left_out)),
            excluded=tuple(sorted(survey.excluded)),
        )
        return self._finish(info, copies, survey.committed)

    def from_checkout(self, parent: CheckoutPaths, parents: CheckoutInfo) -> CheckoutInfo:
        """The parent's agent may be at work, so what is copied is then put right."""
        latest, paths = parents.steps[-1], self._paths
        trees.make(paths, parents.object_format, (parent.snapshots / "info/exclude").read_bytes())
        share_objects(parent, paths)
        reading = trees.reader(paths, parents, self._support)
        wanted = tree_in(reading.run("ls-tree", "-rz", latest.tree))
        copier = FileCopier(parent.work, paths.work, parents.object_format)
        copies = copier.copy(wanted)
        copier.copy(name for top in parents.copied for name, _ in folders.walk(parent.work, top))
        self._clone_parent(parent, parents)
        info = replace(parents, branch=self._branch, undone=[], moving=None, history=[])
        info.from_layers = ()  # Here they are plain files.
        info.is_set_up = info.is_kept_apart = info.is_merged = False
        return self._finish(info, copies, wanted, latest.tree)

    def _add_links_and_folders(self, survey: ProjectSurvey) -> None:
        for name in survey.nested:  # Or git would take an empty submodule for a deleted one.
            with folders.entered(self._paths.work, name, create=True):
                pass
        for name, target in survey.links.items():
            with folders.entered(self._paths.work, folders.parent_of(name), create=True) as folder:
                os.symlink(target, folders.last_of(name), dir_fd=folder)

    def _clone_parent(self, parent: CheckoutPaths, parents: CheckoutInfo) -> None:
        folder = self._git_folder
        GitStates(self._paths).restore(parents.steps[-1].git_state, saved_by=GitStates(parent))
        own_clone.branch_off(folder, self._branch)

    def _finish(
        self, info: CheckoutInfo, copies: dict[bytes, CopiedFile], stored: Tree, wanted: str = ""
    ) -> CheckoutInfo:
        """Take the first snapshot. Only files whose contents are not `stored` are read again."""
        paths = self._paths
        paths.borrowed.mkdir()
        for number, path in enumerate(info.borrowed):
            (paths.borrowed / str(number)).symlink_to(os.fsdecode(path))
        numbers = range(len(info.borrowed))
        own_clone.borrow(self._git_folder, (self._final.borrowed / str(x) for x in numbers))
        known = {x: y for x, y in copies.items() if x in stored and stored[x][1] == y.object_id}
        entries = (
            IndexEntry(name, git_index.mode_of(status), object_id, status)
            for name, (object_id, status) in known.items()
        )
        (paths.snapshots / "index").write_bytes(git_index.encoded(entries, info.object_format))
        states = GitStates(paths)
        with trees.opened(paths, info, self._support, is_kept=True) as opened:
            tree = opened.add(sorted(copies.keys() - known.keys()), *_NO_SYNC)
            if wanted and wanted != tree:
                trees.check_contents(opened.borrowing, tree, wanted)
                opened.check_out(tree, wanted)
            opened.keep_index()
            info.ignored_digest = contents.ignored_digest(paths, opened) if info.copied else ""
        states.save_first()
        info.steps = [Snapshot(wanted or tree, states.save(), states.refs_digest())]
        info.created_at = int(time.time())
        return info


def share_objects(source: CheckoutPaths, target: CheckoutPaths) -> None:
    """No agent can see either, so hard links are safe."""
    found = folders.walk(source.snapshots, b"objects", lambda name: b"tmp" not in name)
    folders.link(source.snapshots, target.snapshots, [name for name, _ in found])


def _clones_entries(
    owner: OwnerRepository, survey: ProjectSurvey, copies: dict[bytes, CopiedFile]
) -> Iterator[IndexEntry]:
    """The agent's index is the commit's, so what the owner had staged is not in its next one."""
    committed, skipped = survey.listing.committed, survey.listing.skipped
    differing = {x for x, y in copies.items() if x in committed and committed[x][1] != y.object_id}
    changed = differing - owner.unchanged(committed, differing)
    for name, (mode, object_id) in committed.items():
        if copy := copies.get(name):
            is_clean = name not in changed and mode != GITLINK
            yield IndexEntry(name, mode, object_id, copy.status if is_clean else None)
        else:
            is_absent = name in skipped or bool(folders.top_in(survey.withheld, name))
            yield IndexEntry(name, mode, object_id, None, is_absent)
