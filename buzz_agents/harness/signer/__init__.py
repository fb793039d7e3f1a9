"""The signer: it speaks as the agent for one sandbox, which has no key and no way to the relay."""

from buzz_agents.harness.signer.push import Push, RefUpdate
from buzz_agents.harness.signer.server import Signer

__all__ = ["Push", "RefUpdate", "Signer"]
