id: orchestrator
name: Web Lead
description: Plans work on the web shop
role: orchestrator
scope: {topics: [checkout, forms]}
tools: [{name: read}, {name: agent}]
handoffs: {receives_from: [router], delegates_to: [worker]}
output: {template: planning, mode: detailed}
targets: [github_copilot, claude_code]
