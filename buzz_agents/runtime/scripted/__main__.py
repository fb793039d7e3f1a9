import asyncio
import sys
from typing import cast

import acp

from buzz_agents.runtime.scripted.agent import ScriptedAgent

agent = ScriptedAgent(has_pauses="--no-pauses" not in sys.argv)
asyncio.run(acp.run_agent(cast(acp.Agent, agent)))
