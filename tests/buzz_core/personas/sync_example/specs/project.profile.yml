project:
  id: shop
  name: Corner Shop
technologies:
  react: true
  vue: false
paths:
  forms: src/forms
commands:
  test: npm test
context_packs:
  - style
  - history
sync_targets:
  - github_copilot
  - claude_code
  - codex
agents_md_budget: 4000
