"""What a sandbox asks of the owner: a host, a path, a variable or a push."""

import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from buzz_agents.harness.config import environment
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.sandboxing import blocked, plan
from buzz_agents.harness.sandboxing.plan import SandboxPlan
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.signer import Push
from buzz_agents.sandbox import hosts
from buzz_agents.sandbox.home import SandboxHome
from buzz_agents.sandbox.hosts import Address
from buzz_agents.sandbox.layout import Access
from buzz_core.errors import InvalidInput, Refused
from buzz_core.protocol.agents.permits import Permit, PermitKind
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_RUNS_OUTSIDE = "Your machine may run what is in it, outside the sandbox."
_READ_ONLY = "You are a read-only agent. Say in your answer what should change."
_MAX_DETAIL_CHARACTERS = 2000
_VARIABLE = re.compile(r"[A-Za-z_]\w{0,200}", re.ASCII)
_SERVICES = ("/dev", "/run", "/sys", "/private/var/run")
_MAX_LISTED_REFS = 100


class Approvals(Protocol):
    """The part of `ApprovalBroker` that a sandbox uses."""

    on_rules_changed: list[Callable[[], None]]

    def granted(self, request: AgentRequest | None) -> frozenset[Permit]: ...

    async def refusal(self, request: AgentRequest | None, permit: Permit, detail: str) -> str: ...

    def report_blocked(self, request: AgentRequest | None, permit: Permit, detail: str) -> None: ...


class SandboxAccess:
    def __init__(self, config: HarnessConfig, approvals: Approvals) -> None:
        self._config = config
        self._approvals = approvals
        self.asker: Callable[[], AgentRequest | None] = lambda: None
        """In whose name it asks now."""
        self.running_commands: Callable[[], list[str]] = list
        self.mark_blocked: Callable[[str, bool], None] = lambda target, is_blocked: None
        """Tells the running tool call whether it lacks a permit's target."""
        self.plan: SandboxPlan | None = None
        """From its start, if it is a sandbox."""

    def is_open(self, address: Address) -> bool:
        return self.plan is not None and any(x.covers(address) for x in self.plan.open_addresses)

    def may_reach(self, address: Address) -> bool:
        return self.is_open(address) or any(x.covers(address) for x in self._granted_hosts())

    def local_addresses(self) -> list[Address]:
        listed = [*(self.plan.open_addresses if self.plan else ()), *self._granted_hosts()]
        return list({x.on_loopback: x for x in listed if x.is_local and x.port}.values())

    async def host_refusal(self, address: Address) -> str:
        if self.may_reach(address):
            self.mark_blocked(str(address), False)  # An earlier try may have given up waiting.
            return ""
        if self.plan and any(each.covers(address) for each in self.plan.telemetry):
            return "The sandbox does not send telemetry."
        permit = Permit(PermitKind.HOST, str(address))
        detail = self._detail(permit, "While it runs", "; ".join(self.running_commands()))
        if refusal := await self._refusal(permit, detail):
            log.info("Its sandbox blocked %s", address)
        return refusal

    async def push_refusal(self, push: Push) -> str:
        if self._config.settings.read_only:
            return _READ_ONLY
        if not self._config.is_sandboxed or Permit(PermitKind.PUSH) in self._config.permits:
            return ""
        lines = [
            f"{x.ref}: delete"
            if x.deletes
            else f"{x.ref}: {'new' if x.creates else x.old[:10]}" + f" -> {x.new[:10]}"
            for x in push.updates
        ]
        if len(lines) > _MAX_LISTED_REFS:
            return (
                f"Push at most {_MAX_LISTED_REFS} refs at once, so that your owner can read them."
            )
        permit = Permit(PermitKind.PUSH, push.repo.link)
        return await self._approvals.refusal(self.asker(), permit, "\n".join(lines))

    async def request(self, kind: PermitKind, target: str, why: str) -> str:
        """Answer the model's own request, in words for it. A denial is raised."""
        if self.plan is None:
            raise InvalidInput("You are in no sandbox of ours, so there is nothing to ask for.")
        permit = self._permit_for(kind, target, self.plan.home)
        if self._has(permit, self.plan):
            return f"You may {permit} already."
        if refusal := await self._refusal(permit, self._detail(permit, "It says", why)):
            raise Refused(refusal)
        return f"You may {permit}."

    def report_blocked(self, call: blocked.ToolOutput) -> None:
        if self.plan:
            for permit in blocked.permits_needed(call, self.plan.layout, self.plan.home.as_outside):
                if not self._has(permit, self.plan):
                    self._report(permit, self._detail(permit, "It was blocked in", call.action))

    def report_set_aside(self, path: Path, new: Path) -> None:
        log.warning("Renamed %s, which your machine may run, to %s.", path, new.name)
        detail = f"It appeared while the agent was working, and is now {new.name}.\n{_RUNS_OUTSIDE}"
        self._report(Permit(PermitKind.WRITE, str(path)), detail)

    async def _refusal(self, permit: Permit, detail: str) -> str:
        self.mark_blocked(permit.target, True)  # Now, since its caller may give up waiting.
        refusal = await self._approvals.refusal(self.asker(), permit, detail)
        if not refusal:
            self.mark_blocked(permit.target, False)
        return refusal

    def _report(self, permit: Permit, detail: str) -> None:
        if not self._why_never(permit):
            self._approvals.report_blocked(self.asker(), permit, detail)

    def _granted_hosts(self) -> list[Address]:
        return hosts.patterns(plan.targets(self._approvals.granted(self.asker()), PermitKind.HOST))

    def _has(self, permit: Permit, inside: SandboxPlan) -> bool:
        if permit.kind is PermitKind.HOST:
            return any(map(self.may_reach, hosts.patterns([permit.target])))
        if permit.kind is PermitKind.VARIABLE:
            return permit.target in inside.variables
        access = inside.layout.access_to(Path(permit.target))
        if permit.kind is PermitKind.READ:
            return access is not Access.HIDDEN
        return access is Access.WRITE and not self._is_guarded(permit)

    def _is_guarded(self, permit: Permit) -> bool:
        files = self.plan.host_files if self.plan and permit.kind is PermitKind.WRITE else ()
        return any(each.guards(Path(permit.target)) for each in files)

    def _detail(self, permit: Permit, lead: str, text: str) -> str:
        lines = [f"{lead}: {one_line(text, _MAX_DETAIL_CHARACTERS)}"] if text.strip() else []
        return "\n".join([*lines, _RUNS_OUTSIDE] if self._is_guarded(permit) else lines)

    def _permit_for(self, kind: PermitKind, target: str, home: SandboxHome) -> Permit:
        """Return what the model asks for, as the owner must see it. Raise if that cannot be had."""
        if kind is PermitKind.HOST:
            address = Address.parse(target)
            if address is None or "*" in address.host or (address.is_local and not address.port):
                raise InvalidInput("Name one host, such as example.org or localhost:5432.")
            return Permit(kind, str(address))
        if kind is PermitKind.VARIABLE:
            if not _VARIABLE.fullmatch(target):
                raise InvalidInput("Give only the variable's name, such as SENTRY_TOKEN.")
        elif "\0" in target or not target.startswith(("/", "~/")):
            raise InvalidInput("Give the whole path, starting with / or ~/.")
        else:
            target = str(home.as_outside(target))
        if why := self._why_never(permit := Permit(kind, target)):
            raise InvalidInput(why)
        return permit

    def _why_never(self, permit: Permit) -> str:
        if permit.kind is PermitKind.VARIABLE:
            is_set = permit.target in environment.inherited_variables()
            return "" if is_set else f"Your owner has not given your harness {permit.target}."
        if permit.kind is PermitKind.HOST:
            return ""
        if permit.kind is PermitKind.WRITE and self._config.settings.read_only:
            return _READ_ONLY
        path = Path(permit.target)
        if plan.holds_keys(self._config, path):
            return "No agent can be given that path, since keys are kept there."
        if Path(os.path.realpath(Path.home())).is_relative_to(path) or path == Path("/tmp"):
            return "That folder holds too much. Ask for the file or the project that you need."
        if any(map(path.is_relative_to, _SERVICES)) or plan.is_socket(path):
            return "That would connect you to a service of the machine's. Ask your owner in words."
        is_in_workdir = path.is_relative_to(os.path.realpath(self._config.workdir))
        if not (is_in_workdir or os.path.lexists(path)):
            return "There is no such path outside either. To make a file, ask for its folder."
        return ""
