"""An agent on a real runtime, and the manual's table of what each runtime can do."""

from pathlib import Path

import pytest

from buzz_agents.config.runtimes import RUNTIMES
from tests.support.agent import Scout
from tests.support.waiting import until

_MANUAL = Path(__file__).parents[2] / "docs" / "compatibility.md"


def feature_table():
    """Return, by feature, the ids of the runtimes whose cell starts with "yes"."""
    section = _MANUAL.read_text().partition("## Runtimes\n")[2].partition("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("| ")]
    (_, *names), *rows = ([cell.strip() for cell in x.strip("|").split("|")] for x in lines)
    ids = [next(each.id for each in RUNTIMES if each.name == name) for name in names]
    return {
        feature: [id_ for id_, cell in zip(ids, cells, strict=True) if cell.startswith("yes")]
        for feature, *cells in rows
    }


def feature(name):
    """Run a test for each runtime of which the manual says that it has this feature."""
    return pytest.mark.parametrize("name", feature_table()[name])


class RealAgent(Scout):
    @classmethod
    async def on(cls, runtime, relay, folder, model):
        self = cls(**vars(await Scout.enrol(relay, folder / "work")))
        self.runtime = runtime
        self.environment = runtime.environment(folder / "runtime-home", model.url)
        self.where = (self.key, self.channel.id)
        return self

    def running(self, *flags, **options):
        options = {"command": self.runtime.command, "env": self.environment} | options
        return super().running(*flags, **options)

    async def decide(self, *, allow):
        """Wait for a request, answer it, and return it."""
        approval = await self.approval()
        await self.owner.decide(approval, allow=allow)
        await until(lambda: approval not in self.owner.state.pending_approvals())
        return approval

    async def hears(self, question, text):
        def said():
            return [reply.text for reply in self.said(question)]

        await until(lambda: text in said(), lambda: f"{said()}")
        await self.wait_until_idle()

    async def state(self):
        return await self.sessions.state(*self.where, may_start=True)
