"""What a project's files say of it: its languages, its folders and how it is tested."""

import json
import os
import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Self

from buzz_core.errors import BuzzError
from buzz_core.personas.parsing.file_tree import FolderTree

_MAX_ENTRIES = 20_000
_MAX_LISTED = 6
_LANGUAGES = {
    f".{suffix}": language
    for language, suffixes in {
        "Python": "py",
        "TypeScript": "ts tsx",
        "JavaScript": "js jsx mjs cjs",
        "Go": "go",
        "Rust": "rs",
        "Java": "java",
        "Kotlin": "kt",
        "Ruby": "rb",
        "PHP": "php",
        "C": "c",
        "C++": "cc cpp cxx hpp",
        "C#": "cs",
        "Swift": "swift",
        "Elixir": "ex exs",
        "Scala": "scala",
        "Dart": "dart",
        "Vue": "vue",
        "Svelte": "svelte",
        "Shell": "sh",
    }.items()
    for suffix in suffixes.split()
}
_NOT_ITS_OWN = ("node_modules", "__pycache__", "vendor", "venv", "dist", "target", "third_party")
_TEST_FOLDERS = ("test", "tests", "spec", "__tests__", "e2e")
_DOC_FOLDERS = ("doc", "docs", "documentation", "manual")
_TESTS_BESIDE_CODE = ("*_test.go", "*.test.*", "*.spec.*", "test_*.py", "*_test.py")
_GUIDES = ("agents.md", "claude.md", "contributing.md")
# Names go into a prompt and into patterns, so one with any other character is passed over.
_PLAIN_NAME = re.compile(r"\w[\w.+-]{0,59}")
_COMMAND_BY_FILE = {
    "cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "mvnw": "./mvnw test",
    "pom.xml": "mvn test",
    "mix.exs": "mix test",
    "package.swift": "swift test",
}
_NODE_RUNNERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun run"}
_PYTHON_RUNNERS = {"uv.lock": "uv run ", "poetry.lock": "poetry run "}


@dataclass(frozen=True)
class ProjectFacts:
    languages: tuple[str, ...] = ()
    test_command: str = ""
    code: tuple[str, ...] = ()
    """Patterns, as `tests` and `docs` are."""
    tests: tuple[str, ...] = ()
    docs: tuple[str, ...] = ()
    guides: tuple[str, ...] = ()
    """The files that say how to work on it."""
    folders: tuple[str, ...] = ()
    """All that hold a file, nearest the root first."""

    @classmethod
    def read(cls, root: Path, test_command: str = "") -> Self:
        """It runs nothing and never fails: what cannot be read is not known."""
        files = list(_files_in(root))
        top = {x.name.lower(): x.name for x in files if len(x.parts) == 1}
        sources = [x for x in files if x.suffix.lower() in _LANGUAGES]
        counts = Counter(_LANGUAGES[x.suffix.lower()] for x in sources)
        code = (x for x in sources if x.parts[1:] and not (_as_test(x) or _under(x, _DOC_FOLDERS)))
        readme = [name for key, name in top.items() if key.startswith("readme")][:1]
        return cls(
            languages=tuple(x for x, n in counts.most_common(3) if n * 10 >= len(sources)),
            test_command=test_command or _test_command(root, top, files),
            code=_commonest(f"{x.parts[0]}/**" for x in code),
            tests=_commonest(map(_as_test, sources)),
            docs=(*_commonest(_under(x, _DOC_FOLDERS) for x in files), *readme),
            guides=tuple(top[x] for x in _GUIDES if x in top),
            folders=tuple(dict.fromkeys(str(x) for f in files for x in f.parents[:-1][::-1])),
        )

    def as_text(self) -> str:
        """For a prompt."""
        lines = (
            ("This project is written in {}.", ", ".join(self.languages)),
            ("Its code is in {}.", _as_code(self.code)),
            ("Its tests are in {}.", _as_code(self.tests)),
            ("The tests run with `{}`.", self.test_command),
            ("Its documentation is in {}.", _as_code(self.docs)),
            ("Before you begin, read {}, and keep to the rules there.", _as_code(self.guides)),
        )
        return " ".join(line.format(value) for line, value in lines if value)


def is_for_tests_or_docs(folder: str) -> bool:
    return any(x in (*_TEST_FOLDERS, *_DOC_FOLDERS) for x in folder.lower().split("/"))


def _files_in(root: Path) -> Iterator[PurePosixPath]:
    """Go level by level, so that a huge project's main folders are all seen before the limit."""
    rules = (x.strip() for x in _text(root, ".gitignore").splitlines())
    ignored = [*_NOT_ITS_OWN, *(x.removeprefix("**/").rstrip("/") for x in rules if x)]
    waiting, left = deque([PurePosixPath()]), _MAX_ENTRIES
    while waiting and left > 0:
        folder = waiting.popleft()
        with suppress(OSError), os.scandir(root / folder) as found:
            entries = sorted((x for x, _ in zip(found, range(left), strict=False)), key=_name)
            left -= len(entries)
            for entry in (x for x in entries if _PLAIN_NAME.fullmatch(x.name)):
                path = folder / entry.name
                if entry.is_file(follow_symlinks=False):
                    yield path
                elif entry.is_dir(follow_symlinks=False) and not _is_ignored(path, ignored):
                    waiting.append(path)


def _name(entry: os.DirEntry[str]) -> str:
    return entry.name


def _is_ignored(folder: PurePosixPath, patterns: list[str]) -> bool:
    return any(
        fnmatchcase(str(folder), x.lstrip("/")) if "/" in x else fnmatchcase(folder.name, x)
        for x in patterns
    )


def _under(file: PurePosixPath, names: tuple[str, ...]) -> str:
    return next((f"{x}/**" for x in file.parents[:-1][::-1] if x.name.lower() in names), "")


def _as_test(file: PurePosixPath) -> str:
    beside = (f"**/{x}" for x in _TESTS_BESIDE_CODE if fnmatchcase(file.name, x))
    return _under(file, _TEST_FOLDERS) or next(beside, "")


def _commonest(patterns: Iterator[str]) -> tuple[str, ...]:
    return tuple(x for x, _ in Counter(filter(None, patterns)).most_common(_MAX_LISTED))


def _test_command(root: Path, top: dict[str, str], files: list[PurePosixPath]) -> str:
    def text(name: str) -> str:
        return _text(root, top[name]) if name in top else ""

    for name, program in (("makefile", "make"), ("justfile", "just")):
        if re.search(r"(?m)^test *:(?!=)", text(name)):
            return f"{program} test"
    if command := next((x for name, x in _COMMAND_BY_FILE.items() if name in top), ""):
        return command
    settings = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements-dev.txt")
    has_pytest = any(x.name in ("conftest.py", "pytest.ini") for x in files)
    if has_pytest or any("pytest" in text(name) for name in settings):
        return next((x for name, x in _PYTHON_RUNNERS.items() if name in top), "") + "pytest"
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        # `npm init` writes a script that only says so.
        if "no test specified" not in json.loads(text("package.json"))["scripts"]["test"]:
            return next((x for name, x in _NODE_RUNNERS.items() if name in top), "npm") + " test"
    return "bundle exec rspec" if "rspec" in text("gemfile") else ""


def _text(root: Path, name: str) -> str:
    with suppress(BuzzError):
        return FolderTree(root, label="").text(name)
    return ""


def _as_code(patterns: tuple[str, ...]) -> str:
    return ", ".join(f"`{x.removesuffix('**')}`" for x in patterns)
