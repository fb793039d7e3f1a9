"""Print its table in docs/benchmarks.md. It exits with 1 if a median is over the budget."""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import yaml

from buzz_core.personas.model import ROLES, SYNC_TARGETS
from buzz_core.personas.project import loader
from buzz_core.personas.sync import planner
from tests.benchmarks.text import sentence

SPECS, SHARED, TRIES, BUDGET_SECONDS = 500, 10, 7, 2


def spec(number, chance):
    def sentences(count):
        return [sentence(chance) for _ in range(count)]

    return {
        "id": f"agent-{number}",
        "name": f"Agent {number}",
        "description": f"Works on {{{{project.name}}}}: {sentence(chance)}",
        "role": ROLES[number % len(ROLES)],
        "expertise": sentences(4),
        "intents": ["write", "review", "fix"],
        "scope": {
            "topics": sentences(2),
            "path_globs": [{"pattern": f"src/{number}/**", "priority": "high"}],
        },
        "workflow": sentences(5),
        "tools": [{"name": "search/codebase"}, {"name": "execute", "when": sentence(chance)}],
        "skills": [{"id": f"skill-{number % SHARED}"}],
        "permissions": {"can_create_files": True, "can_delete_files": False},
        "constraints": {"always": sentences(2), "never": sentences(2)},
        "handoffs": {"delegates_to": [f"agent-{number + 1}"] * (number + 1 < SPECS)},
        "output": {"template": "summary", "max_items": 8},
        "context_packs": [f"pack-{number % SHARED}"],
        "mcpServers": [{"id": f"server-{number % SHARED}", "command": "npx -y a-server"}],
        "targets": list(SYNC_TARGETS),
    }


def build(root):
    chance = random.Random(0)
    files = {f"agents/agent-{n}.yml": yaml.safe_dump(spec(n, chance)) for n in range(SPECS)}
    for n in range(SHARED):
        text = "\n".join(sentence(chance) for _ in range(10))
        files[f"skills/skill-{n}/SKILL.md"] = f"---\nname: skill-{n}\n---\n{text}\n"
        files[f"context-packs/pack-{n}.md"] = f"# {{{{project:name}}}}\n{text}\n"
    files["project.profile.yml"] = yaml.safe_dump(
        {"project": {"name": "Shop"}, "sync_targets": list(SYNC_TARGETS)}
    )
    files["teams/whole.yml"] = "id: whole\nname: Whole\nagents: {enable: all}\n"
    files["../.vscode/mcp.json"] = '{"servers": {"engram": {"command": "engram"}}}'
    for name, text in files.items():
        (path := root / ".agent-teams" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def measure(name, root):
    walls, cpus = [], []
    for _ in range(TRIES):
        wall, cpu = time.perf_counter(), time.process_time()
        plan = planner.plan(loader.load(root))
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    assert (len(plan.project.specs), plan.project.problems) == (SPECS, [])
    wall, cpu = statistics.median(walls), statistics.median(cpus)
    print(f"| {name} | {len(plan.changes):,} | {wall:.2f} s | {max(walls):.2f} s | {cpu:.2f} s |")
    return plan, wall


def main():
    print(f"| Load and plan {SPECS} specs | Files | Wall | Slowest | CPU |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        build(root := Path(folder))
        plan, first = measure("Never synced", root)
        plan.apply()
        plan, second = measure("Up to date", root)
        assert plan.count(planner.SyncAction.SKIP) == len(plan.changes)
    return max(first, second) >= BUDGET_SECONDS


if __name__ == "__main__":
    sys.exit(int(main()))
