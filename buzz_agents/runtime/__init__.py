"""`buzz-agent`, the built-in ACP runtime. The demo's runtime, with no model, is `scripted`.

A prompt comes in at `acp_server`, and `turn/` runs it with a model from `llm/` and `tools/`.
"""
