id: aggregator
name: Joiner
description: Joins the results of parallel work
role: aggregator
output: {template: summary, never_include: []}
targets: [github_copilot, claude_code, codex]
