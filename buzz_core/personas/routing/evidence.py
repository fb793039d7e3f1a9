"""Whose files a request is about, judged by the words in their names and symbols."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

from buzz_core.personas.routing import words
from buzz_core.personas.routing.project_files import ProjectFile, ProjectFiles

# These were chosen on the repositories that docs/benchmarks.md lists for tuning.
_SYMBOL_WEIGHT = 0.6
_MIN_VOTES = 0.375
"""Times the root of the number of words, since a long request matches more by chance."""
_CLOSE = 0.5
_MAX_WORDS = 200
# Code is full of these, and so are requests about anything else.
_COMMON = words.words_in(
    "about add after again all also any before better but can change could create did do does "
    "done fix get go good has have hello help here how i if into just let make me more my need new "
    "no not now off ok one only other out over please remove set should so some than thank then "
    "there they time today too up update us use was what when where which while who why will "
    "without work would yes you your"
).keys()


class FileEvidence:
    def __init__(self, project: ProjectFiles, owners: Sequence[Collection[str]]) -> None:
        """`owners` has, for each of the project's files, the ids of the agents that it is for."""
        self.project, self._owners = project, owners

    def sentences(self, text: str, among: Collection[str]) -> dict[str, str]:
        """Return a reason, by id, for the agent that the files point to and any that come close.

        Each word has a vote, which is larger the rarer it is. The owners of its files share it.
        """
        asked = list(words.words_of_name(text).items())[:_MAX_WORDS]
        spelled = {stem: word for stem, word in asked if stem not in _COMMON and len(stem) > 1}
        votes: dict[str, float] = defaultdict(float)
        files: dict[int, float] = defaultdict(float)
        for stem in spelled:
            found = dict.fromkeys(self.project.defining.get(stem, ()), _SYMBOL_WEIGHT)
            found |= dict.fromkeys(self.project.named.get(stem, ()), 1.0)
            if not found:
                continue
            count = len(self.project.files) + 1
            rarity = math.log(count / len(found)) / math.log(count)
            shares: dict[str, float] = defaultdict(float)
            for place, weight in found.items():
                files[place] += rarity * weight
                for owner in self._owners[place]:
                    shares[owner] += weight
            vote = rarity * max(found.values())
            for owner, share in shares.items():
                votes[owner] += vote * share / sum(shares.values())
        best: dict[str, int] = {}
        for place in sorted(files, key=lambda x: (-files[x], len(self.project.files[x].path))):
            for owner in self._owners[place]:
                best.setdefault(owner, place)
        most = max((votes[x] for x in among), default=0)
        if not most or most < _MIN_VOTES * math.sqrt(len(spelled)):
            return {}
        close = (x for x in among if votes[x] >= _CLOSE * most)
        return {x: _sentence(self.project.files[best[x]], spelled) for x in close}


def _sentence(file: ProjectFile, spelled: dict[str, str]) -> str:
    in_path = words.stems_of_name(file.path)
    left = spelled.keys() - in_path
    symbol = max(file.symbols, key=lambda x: len(words.stems_of_name(x) & left), default="")
    parts = []
    if named := [f"“{word}”" for stem, word in spelled.items() if stem in in_path]:
        parts.append(f"has {words.listed(named)} in its name")
    if words.stems_of_name(symbol) & left:
        parts.append(f"defines {symbol}")
    return f"Its file {file.path} {', and '.join(parts)}."
