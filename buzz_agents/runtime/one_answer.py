"""Read a `ModelQuestion` from stdin, and print its `ModelAnswer`."""

import asyncio
import os
import sys

import msgspec

from buzz_agents.model_question import ModelAnswer, ModelQuestion
from buzz_agents.runtime.config import BuzzAgentConfig
from buzz_agents.runtime.history import UserMessage
from buzz_agents.runtime.llm.api import LlmRequest
from buzz_agents.runtime.llm.client import LlmClient
from buzz_core.errors import BuzzError

_MAX_TOKENS = 2048  # A model that thinks first needs more than its answer takes.


async def _answer(question: ModelQuestion) -> ModelAnswer:
    try:
        config = BuzzAgentConfig.read(os.environ)
        limit = min(_MAX_TOKENS, config.limits.max_output_tokens)
        request = LlmRequest(config.model, question.system, [UserMessage(question.text)], [], limit)
        response = await LlmClient(config).ask(request, attempts=2)
    except BuzzError as error:
        return ModelAnswer(problem=str(error))
    return ModelAnswer(
        text=response.reply.text,
        model=config.model,
        input_tokens=response.usage.input_tokens,
        output_tokens=response.usage.output_tokens,
        cost=response.usage.cost,
    )


if __name__ == "__main__":
    asked = msgspec.json.decode(sys.stdin.buffer.read(), type=ModelQuestion)
    sys.stdout.buffer.write(msgspec.json.encode(asyncio.run(_answer(asked))))
