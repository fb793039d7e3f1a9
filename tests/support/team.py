"""A router and its team in one repository. A member's model is a shell script."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from buzz_core.client.api.jobs import JobApi
from buzz_core.protocol.agents.gates import Gate
from buzz_core.protocol.agents.jobs import JobState
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.project import ProjectAgent
from tests.support.sandboxed import write
from tests.support.waiting import until

BOTH = "add a form and a webhook"
_SPECS = {
    "Router": "role: router",
    "Ui": "role: worker\ndomain: frontend\nrouting: {keywords: [form]}",
    "Api": "role: worker\ndomain: backend\nrouting: {keywords: [webhook]}",
    "Lead": "role: worker\ndomain: release\nrouting: {keywords: [ship]}",
    "Joiner": "role: aggregator",
}


def delegating(*names, before=":", after='echo "Gathered. $RESULTS"'):
    gives = "".join(f"buzz jobs create --within $JOB --to {x} --content part; " for x in names)
    return f'if [ -z "$RESULTS" ]; then {gives} {before}; else {after}; fi'


@dataclass
class Team:
    relay: object
    dev: ProjectAgent
    gate: Gate = field(default_factory=Gate)
    members: dict = field(default_factory=dict)
    processes: dict = field(default_factory=dict)

    def __post_init__(self):
        self._specs = self.dev.logs / "team"
        self.jobs = JobApi(self.dev.owner.client.queries)
        for name, more in _SPECS.items():
            head = f"id: {name.lower()}\nname: {name}\ndescription: Does its part\n"
            write(self._specs / f".agent-teams/agents/{name.lower()}.yml", head + more)

    def __getitem__(self, name):
        return self.members[name]

    async def enrol(self, **scripts):
        for name, script in scripts.items():
            write(self.dev.logs / f"{name}.sh", script)
            if name not in self.members:
                other = await self.dev.sibling(self.relay, name, self.gate)
                self.members[name] = self.dev.with_fields(identity=other.identity, name=name)

    @asynccontextmanager
    async def running(self, *names):
        async with AsyncExitStack() as stack:

            async def start(name):
                flags = [f"--respond-to={self.gate.mode}"]
                flags += [f"--route-team={self._specs}"] * (name == "Router")
                script = f"--job-script={self.dev.logs / name}.sh"
                running = self[name].running(
                    *flags, command=(*SCRIPTED_RUNTIME, "--loads", "--hardy", script)
                )
                self.processes[name] = await stack.enter_async_context(running)

            await asyncio.gather(*map(start, names or self.members))
            yield

    async def answer_to(self, question):
        def answers():
            said = [post.message for post in self.dev.channel.thread(question.root)]
            return [x for x in said if x.order > question.order and not x.is_notice]

        return (await until(answers, lambda: f"{list(self.dev.channel.thread(question.root))}"))[
            0
        ].text

    async def job_of(self, name, state=JobState.DONE):
        """Wait until the member's latest job is in this state."""

        async def latest():
            roots = await self.jobs.newest(self.dev.channel.id, 50)
            found = [x for y in roots for _, x in y.walk() if x.details.assignee == self[name].key]
            return found and found[-1].state is state and found[-1]

        return await until(latest)

    def checkout(self, task):
        return next((x for x in self.dev.checkouts() if x.task_id == task.id), None)

    def read(self, task, name):
        return (self.checkout(task).work_folder / name).read_text()

    def steps(self, task):
        return [step.label for step in self.checkout(task).info.steps[1:]]

    async def only_open(self, *tasks):
        """Wait until these are all the checkouts, and all the tasks that the owner sees."""

        def found():
            listed = {task.id for task in self.dev.owner.state.tasks.all()}
            return listed, {checkout.task_id for checkout in self.dev.checkouts()}

        await until(lambda: found() == ({task.id for task in tasks},) * 2, lambda: f"{found()}")
