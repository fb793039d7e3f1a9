"""Ask Ollama, llama.cpp or LM Studio for the context size in force, which `/v1/models` omits."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from buzz_agents.runtime.llm.facts import USUAL_EFFORTS, ModelFacts, token_count

Call = Callable[[str, dict[str, Any] | None], Awaitable[Any]]
"""Gets a path beside `/v1`, or posts a body to it. The answer is `None` if it is refused."""

_OLLAMA = ModelFacts(
    remedy=(
        "Raise it in the Ollama app's settings, or start Ollama with "
        "`OLLAMA_CONTEXT_LENGTH=32768 ollama serve`. A `num_ctx` in the model's Modelfile wins."
    ),
    is_local=True,
    cuts_prompts=True,
)
_LLAMA_CPP = ModelFacts(remedy="Start llama-server with a larger `--ctx-size`.", is_local=True)
_LM_STUDIO = ModelFacts(
    remedy="Load the model with a larger context, as in `lms load --context-length 32768`.",
    is_local=True,
    cuts_prompts=True,
)


async def describe(call: Call, model: str, may_load: bool) -> ModelFacts | None:
    return (
        await _ollama(call, model, may_load)
        or await _llama_cpp(call, model)
        or await _lm_studio(call, model)
    )


async def _ollama(call: Call, model: str, may_load: bool) -> ModelFacts | None:
    running = _listed(await call("/api/ps", None), "models")
    if running is None:
        return None
    facts = _OLLAMA
    shown = await call("/api/show", {"model": model})
    match shown:
        case {"capabilities": list(able)}:
            facts = replace(facts, efforts=("none", *USUAL_EFFORTS) if "thinking" in able else ())
    match shown:
        case {"remote_host": str(), "model_info": dict(info)}:  # A cloud model has its full size.
            sizes = (size for name, size in info.items() if name.endswith(".context_length"))
            return ModelFacts(context_tokens=token_count(next(sizes, 0)), efforts=facts.efforts)
    # The size depends on the server's settings and memory, so only a loaded model has one.
    # With no prompt this loads it as a chat would, even if another program had chosen a size.
    if may_load:
        await call("/api/generate", {"model": model, "stream": False})
        running = _listed(await call("/api/ps", None), "models") or []
    names = (model.lower(), f"{model.lower()}:latest")
    sizes = (x.get("context_length") for x in running if str(x.get("name")).lower() in names)
    return replace(facts, context_tokens=token_count(next(sizes, None)))


async def _llama_cpp(call: Call, model: str) -> ModelFacts | None:
    match await call(f"/props?model={quote(model, safe='')}", None):
        case {"default_generation_settings": {"n_ctx": size}}:
            return replace(_LLAMA_CPP, context_tokens=token_count(size))
    return None


async def _lm_studio(call: Call, model: str) -> ModelFacts | None:
    models = _listed(await call("/api/v1/models", None), "models")
    if not models or "loaded_instances" not in models[0]:
        return None
    for each in models:
        for instance in _listed(each, "loaded_instances") or ():
            match instance:
                case {"id": id_, "config": {"context_length": size}} if id_ == model:
                    return replace(_LM_STUDIO, context_tokens=token_count(size))
    return _LM_STUDIO


def _listed(answer: object, name: str) -> list[dict[str, Any]] | None:
    items = answer.get(name) if isinstance(answer, dict) else None
    return [x for x in items if isinstance(x, dict)] if isinstance(items, list) else None
