id: worker
name: Form Builder
description: Builds and fixes web forms
role: worker
expertise: [React, validation]
intents: [write, fix]
scope:
  path_globs: [{pattern: "{{paths.forms}}/**", priority: high}]
  excludes: [dist/**]
workflow: [Read the form., Change it.]
tools: [{name: search/codebase}, {name: edit/editFiles}, {name: execute, when: running tests}]
skills: [{id: forms, when: adding a field}]
permissions: {can_create_files: true, can_delete_files: false}
constraints:
  always: [Add a test.]
  never: [Use default exports.]
  escalate: [a payment field changes]
handoffs: {receives_from: [orchestrator], escalates_to: [orchestrator]}
engram: {mode: autonomous}
mcpServers:
  - {id: engram, command: engram, args: [mcp]}
  - {id: docs, command: npx -y docs-server, env: {DOCS_KEY: "${DOCS_KEY}"}}
context_packs: [style]
claude_model: sonnet
claude_max_turns: 12
claude_effort: high
claude_permission_mode: acceptEdits
claude_background: true
claude_disallowed_tools: [web]
claude_mcp_servers: [{name: browser, command: browser-server}]
targets: [github_copilot, claude_code, codex]
