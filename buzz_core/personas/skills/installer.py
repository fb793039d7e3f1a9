"""Get a skill into a project: from a folder, a git repository or the community catalogue."""

import asyncio
import os
import re
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from buzz_core.errors import InvalidInput, NotFound, Unreachable
from buzz_core.local import git
from buzz_core.personas.model import Bundle, Capability, Persona, slug
from buzz_core.personas.parsing import file_tree
from buzz_core.personas.parsing.problems import FileProblem
from buzz_core.personas.project import skill_registry
from buzz_core.personas.project.loader import Project
from buzz_core.personas.skills.privileges import privileges_of
from buzz_core.text import one_line

CATALOGUE_VARIABLE = "BUZZ_SKILLS_URL"
_CATALOGUE = "https://skills.lc/api/skills"
_CATALOGUE_SECONDS, _CLONE_SECONDS = 15, 120
_MAX_CATALOGUE_BYTES = 8 * 2**20
_GIT_URL = re.compile(r"(https?|ssh|git|file)://\S+|\w[\w.-]*@\w[\w.-]*:\S+")
_WEB_FOLDER = re.compile(
    r"(https?://[^/]+/[^/]+/[^/]+)/(?:tree|blob)/([^/]+)/?(.*?)(?:/?SKILL\.md)?/?"
)


class _CatalogueEntry(msgspec.Struct, rename="camel"):
    skill_id: str | None = None
    id: str | int | None = None
    name: str | None = None
    description: str | None = None
    installs: int | None = None
    stars: int | None = None
    github_url: str | None = None
    source: str | None = None
    tags: list[str] | None = None


class _Listing(msgspec.Struct):
    data: list[msgspec.Raw]


class CatalogueSkill(msgspec.Struct, frozen=True):
    id: str
    title: str
    description: str
    installs: int
    url: str
    tags: list[str]

    @property
    def searched_text(self) -> str:
        return " ".join([self.id, self.title, self.description, *self.tags]).lower()


async def catalogue(query: str = "") -> list[CatalogueSkill]:
    """Return the skills that match, the most installed first."""
    skills = filter(None, map(_catalogue_skill, await _fetch_catalogue()))
    found = [x for x in skills if query.lower() in x.searched_text]
    return sorted(found, key=lambda skill: -skill.installs)


async def install(
    project: Project, source: str, name: str, agree: Callable[[Bundle], Awaitable[None]]
) -> str:
    """`name` picks one of several skills there. Return the id that it has in the project.

    `agree` is shown a skill that can run commands or approve tools, and raises to refuse it.
    """
    id_, content = await _fetch(source, name)
    if os.path.lexists(target := project.own_path(f"skills/{id_}")):
        raise InvalidInput(
            f"This project has {project.folder}/skills/{id_} already. Remove that first."
        )
    files = {f"skills/{id_}/{path}": data for path, data in content.items()}
    if privileges_of(id_, files):
        await agree(Bundle(personas=[Persona(id=id_, skills=[Capability(id_)])], files=files))
    # SKILL.md is written last, so that an interrupted copy is not taken for a skill.
    for path in sorted(content, key=lambda x: x == "SKILL.md"):
        file_tree.save(target / path, content[path])
    return id_


async def _fetch(source: str, name: str) -> tuple[str, dict[str, bytes]]:
    source = source.strip()
    if os.path.isdir(folder := os.path.expanduser(source)):  # noqa: PTH111, PTH112 - neither raises
        return _read(Path(folder), name, source, Path(folder).resolve().name)
    if not _GIT_URL.fullmatch(source):
        if "/" in source or not source:
            raise NotFound(
                "Give a folder that exists, a git URL, or the id of a skill in the catalogue."
            )
        entry = next((x for x in await catalogue() if x.id.lower() == source.lower()), None)
        if entry is None:
            raise NotFound(f"The catalogue has no skill “{one_line(source, 60)}”. Search it first.")
        source, name = entry.url, entry.id
    web = _WEB_FOLDER.fullmatch(source)
    url, branch, within = web.groups() if web else (source, "", "")
    with tempfile.TemporaryDirectory() as temporary:
        clone = Path(temporary, "clone")
        await _clone(url, branch, clone)
        shutil.rmtree(clone / ".git")  # It holds the URL's login, which a link could reach.
        start = Path(os.path.realpath(clone / within))
        if not start.is_relative_to(os.path.realpath(clone)):
            raise InvalidInput("That URL's path leads out of its repository. Check it.")
        return _read(start, name, _without_login(url), Path(within or url).stem)


def _read(folder: Path, wanted: str, label: str, own_name: str) -> tuple[str, dict[str, bytes]]:
    files = file_tree.FolderTree(folder, label)
    found = {
        slug(Path(path).parent.name or own_name): path
        for path in sorted(_skill_files(folder), key=lambda x: (x.count("/"), x), reverse=True)
    }
    if not found:
        raise NotFound(f"There is no SKILL.md in {one_line(label)}. Name a skill's folder.")
    chosen = _chosen(files, found, slug(wanted))
    skill_file = Path(found[chosen])
    content = {
        Path(path).relative_to(skill_file.parent).as_posix(): data
        for path, data in files.files(str(skill_file.parent)).items()
    }
    content["SKILL.md"] = content.pop(skill_file.name)
    skill = skill_registry.read_skill(chosen, content["SKILL.md"], files.label(str(skill_file)))
    if not (id_ := slug(skill.title) or chosen):
        raise InvalidInput("This skill has no name. Add one to its SKILL.md, like “name: pdf”.")
    return id_, content


def _skill_files(folder: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in (".git", "node_modules")]
        base = Path(parent).relative_to(folder)
        yield from ((base / name).as_posix() for name in names if name.lower() == "skill.md")


def _chosen(files: file_tree.FolderTree, found: dict[str, str], wanted: str) -> str:
    """A skill goes by its folder's name, or by the name in its SKILL.md."""
    if wanted in found:
        return wanted
    for name, path in found.items() if wanted else ():
        with suppress(FileProblem):
            if slug(skill_registry.read_skill(name, files.read(path), path).title) == wanted:
                return name
    top = next((name for name, path in found.items() if "/" not in path), None)
    if top is not None and (not wanted or len(found) == 1):
        return top
    if len(found) == 1 and not wanted:
        return next(iter(found))
    raise InvalidInput(
        f"Say which of its skills, after a space: {one_line(', '.join(sorted(found)), 400)}"
    )


async def _clone(url: str, branch: str, into: Path) -> None:
    arguments = ["clone", "--quiet", "--depth=1"]
    if branch:
        arguments.append(f"--branch={branch}")
    try:
        async with asyncio.timeout(_CLONE_SECONDS):
            await git.output_of(
                *arguments, "--", url, into, limit=2**20, settings=[("lfs.fetchexclude", "*")]
            )
        return
    except TimeoutError:
        cause = "it took too long"
    except (git.GitFailed, OSError, ValueError) as error:
        cause = one_line(_without_login(str(error)), 200)
    raise Unreachable(f"The repository could not be fetched ({cause}). Check the URL.")


async def _fetch_catalogue() -> list[msgspec.Raw]:
    import aiohttp  # Late: it is slow to load, and sync never needs it.

    url, data = os.environ.get(CATALOGUE_VARIABLE) or _CATALOGUE, bytearray()
    timeout = aiohttp.ClientTimeout(_CATALOGUE_SECONDS)
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout, trust_env=True) as http,
            http.get(url, params={"limit": 500}, raise_for_status=True) as response,
        ):
            while len(data) <= _MAX_CATALOGUE_BYTES and (chunk := await response.content.readany()):
                data += chunk
        return msgspec.json.decode(data, type=_Listing).data
    except (msgspec.DecodeError, RecursionError):
        cause = "did not answer with a list of skills"
    except (aiohttp.ClientError, TimeoutError, ValueError):
        cause = "cannot be reached"
    raise Unreachable(
        f"The community catalogue at {one_line(_without_login(url))} {cause}. "
        "Try later, or install from a folder or a git URL."
    )


def _catalogue_skill(raw: msgspec.Raw) -> CatalogueSkill | None:
    """The catalogue may point only to the web, and not to this machine's files."""
    try:
        entry = msgspec.json.decode(raw, type=_CatalogueEntry)
    except (msgspec.DecodeError, RecursionError):
        return None
    id_ = one_line(str(entry.skill_id or entry.id or ""))
    url = entry.github_url or entry.source or ""
    url = f"https://github.com/{url}" if re.fullmatch(r"\w[\w.-]*/[\w.-]+", url) else url
    if not id_ or not re.fullmatch(r"https?://\S+", url):
        return None
    words = (one_line(entry.name or id_), one_line(entry.description or ""))
    return CatalogueSkill(id_, *words, entry.installs or entry.stars or 0, url, entry.tags or [])


def _without_login(text: str) -> str:
    return re.sub(r"://[^/@\s]+@", "://", text)
