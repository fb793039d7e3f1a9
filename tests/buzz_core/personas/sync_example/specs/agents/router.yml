id: router
name: Front Desk
description: "Routes: every request"
role: router
handoffs: {delegates_to: [orchestrator, worker]}
output: {template: routing-decision}
targets: [github_copilot, claude_code, codex]
