"""The fields of a Pod that a deploy reads."""

import msgspec

from buzz_agents.redaction import last_lines

# ErrImagePull is not here: one failed pull is often followed by a good one.
_FATAL_REASONS = (
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "CreateContainerError",
)


class _Object(msgspec.Struct, frozen=True, rename="camel"):
    pass


class _Metadata(_Object, frozen=True):
    name: str
    uid: str
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    deletion_timestamp: str | None = None


class _Source(_Object, frozen=True):
    secret_name: str = ""


class _Volume(_Object, frozen=True):
    secret: _Source = _Source()


class _Spec(_Object, frozen=True):
    volumes: tuple[_Volume, ...] = ()


class _Reason(_Object, frozen=True):
    reason: str = ""
    message: str = ""
    exit_code: int = 0

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.reason, last_lines(self.message)]))


class _State(_Object, frozen=True):
    waiting: _Reason = _Reason()
    terminated: _Reason = _Reason()


class _Container(_Object, frozen=True):
    started: bool = False
    state: _State = _State()


class _Status(_Reason, frozen=True):
    phase: str = "Pending"
    conditions: tuple[_Reason, ...] = ()
    init_container_statuses: tuple[_Container, ...] = ()
    container_statuses: tuple[_Container, ...] = ()


class Pod(_Object, frozen=True):
    metadata: _Metadata
    spec: _Spec
    status: _Status = _Status()

    @property
    def secret(self) -> str:
        """The name of the Secret that was made for it, if one was."""
        names = (volume.secret.secret_name for volume in self.spec.volumes)
        return next((name for name in names if name.startswith(f"{self.metadata.name}-")), "")

    @property
    def is_pending(self) -> bool:
        return self.status.phase == "Pending"

    @property
    def has_ended(self) -> bool:
        is_deleted = self.metadata.deletion_timestamp is not None
        return is_deleted or self.status.phase in ("Succeeded", "Failed")

    @property
    def has_started(self) -> bool:
        return any(container.started for container in self.status.container_statuses)

    @property
    def is_stuck(self) -> bool:
        return any(state.waiting.reason in _FATAL_REASONS for state in self._states)

    @property
    def problem(self) -> str:
        """The cluster's best explanation of why it is not running."""
        reasons = [
            *(state.terminated for state in self._states if state.terminated.exit_code),
            *(state.waiting for state in self._states if state.waiting.message),
            self.status,
            *(condition for condition in self.status.conditions if condition.message),
        ]
        return next(filter(None, map(str, reasons)), f"Its phase is {self.status.phase}.")

    @property
    def _states(self) -> list[_State]:
        containers = (*self.status.init_container_statuses, *self.status.container_statuses)
        return [container.state for container in containers]
