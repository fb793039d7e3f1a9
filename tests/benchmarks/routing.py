"""Print its tables in docs/benchmarks.md. It exits with 1 if routing is over its budget."""

import math
import random
import statistics
import sys
import time
from fnmatch import fnmatchcase

from buzz_core.personas.routing.router import Router
from buzz_core.personas.routing.scoring import SYNONYMS
from tests.benchmarks.routing_requests import REQUESTS, TEAM, worker
from tests.benchmarks.text import sentence

AGENTS, TRIES, BUDGET_MS = 500, 200, 20


def by_formula(text):
    """Agent Teams' score. It is given the message's first path as its active file."""
    lower = text.lower()
    detected = {x for x, words in SYNONYMS.items() if any(y in lower for y in words.split())}
    path = next((word.rstrip("?") for word in text.split() if "/" in word), None)

    def score(agent):
        intents = len(detected & {*agent.intents}) / len(detected) if detected else 0
        is_own = bool(path) and any(fnmatchcase(path, x.pattern) for x in agent.path_globs)
        literal = sum(intent in lower for intent in agent.intents) / len(agent.intents)
        total = 50 * intents + 25 * is_own + 15 * literal + 10 * (agent.domain != "global")
        return math.floor(total + 0.5)

    best = max(TEAM, key=score)
    return {best.id} if score(best) else set()


def accuracy():
    router = Router(TEAM)
    groups = {"One agent": [], "Several": [], "Nobody": []}
    for text, wanted in REQUESTS:
        ours = {handoff.to.id for handoff in router.route(text).handoffs}
        if ours != wanted:
            print(f"{text!r}: {sorted(ours)}, not {sorted(wanted)}", file=sys.stderr)
        group = "Several" if len(wanted) > 1 else "One agent" if wanted else "Nobody"
        groups[group].append((ours == wanted, by_formula(text) == wanted))
    groups["All"] = [each for results in groups.values() for each in results]
    print("| Should go to | Requests | Ours | Agent Teams' formula |\n|---|---|---|---|")
    for name, results in groups.items():
        ours, theirs = map(sum, zip(*results, strict=True))
        print(f"| {name} | {len(results)} | {ours} | {theirs} |")


def speed():
    chance = random.Random(0)

    def phrases(count):
        return ", ".join(" ".join(sentence(chance).split()[:2]) for _ in range(count))

    team = [
        worker(
            f"agent-{n}",
            f"area{n % 50}",
            f"write review {chance.choice(list(SYNONYMS))}",
            phrases(5),
            phrases(4),
            f"src/{n}/**::high **/*.x{n}",
            excludes=[f"src/{n}/dist/**"],
        )
        for n in range(AGENTS)
    ]
    start = time.perf_counter()
    router = Router(team)
    prepared, times = (time.perf_counter() - start) * 1000, []
    for _ in range(TRIES):
        owner = chance.randrange(AGENTS)
        text = f"Review src/{owner}/main.py. {sentence(chance)} {sentence(chance)}"
        start = time.perf_counter()
        route = router.route(text, ["docs/plan.md"])
        times.append((time.perf_counter() - start) * 1000)
        assert f"agent-{owner}" in {fit.persona.id for fit in route.ranking}
    median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(f"\n{AGENTS} agents: {median:.1f} ms, {slow:.1f} ms at the 95th percentile", end="")
    print(f", after {prepared:.0f} ms once to prepare the team")
    return median


if __name__ == "__main__":
    accuracy()
    sys.exit(int(speed() >= BUDGET_MS))
