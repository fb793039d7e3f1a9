"""Go on with a task whose checkout is on another disk, from the diff that the relay has."""

import os
from collections.abc import Callable

from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.checkouts.git import Git
from buzz_agents.sandbox.support import SandboxSupport
from buzz_core.errors import Conflict
from buzz_core.local.git import GitFailed

_LABEL = "its work on another disk"
_DOES_NOT_APPLY = (
    "this task's checkout is on another disk, and its diff does not apply to my folder. My owner "
    "can take the diff with `buzz --as-me tasks diff`, and then discard the task."
)


def restore(
    checkout: Checkout, diff: bytes, create: Callable[[], None], support: SandboxSupport | None
) -> None:
    if checkout.exists and checkout.info.history:  # Another agent has restored it.
        return
    checkout.delete()  # A crash may have left it half restored.
    create()
    work = checkout.work_folder
    try:
        Git(support, work, {"GIT_DIR": os.devnull}, writable=[work]).run("apply", given=diff)
    except GitFailed:
        checkout.delete()
        raise Conflict(_DOES_NOT_APPLY) from None
    checkout.snapshot(label=_LABEL, by="")
