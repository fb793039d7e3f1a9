"""What a new workflow can start from."""

EXAMPLES = {
    "A release that waits for approval": """\
name: Release
trigger:
  on: message_posted
  filter: str_starts_with(trigger_text, "ship ")
steps:
  - id: ask
    action: request_approval
    from: author
    message: "Go ahead with: {{trigger.text}}?"
  - id: announce
    action: send_message
    text: "Approved: {{trigger.text}}"
""",
    "A reminder each weekday": """\
name: Stand-up
trigger:
  on: schedule
  cron: 0 9 * * MON-FRI  # UTC
steps:
  - id: remind
    action: send_message
    text: What are you working on today?
""",
    "An answer to a reaction": """\
name: Triage
trigger:
  on: reaction_added
  emoji: 🐛
steps:
  - id: note
    action: send_message
    reply_in_thread: true
    text: Marked as a bug. How can it be reproduced?
""",
    "News from another system, by webhook": """\
name: Build failed
trigger:
  on: webhook
steps:
  - id: tell
    if: trigger_status == "failed"
    action: send_message
    text: "The build failed: {{trigger.title | truncate(200)}}"
""",
    "A call to another system, with a secret": """\
name: Page
trigger:
  on: message_posted
  filter: str_starts_with(trigger_text, "page ")
steps:
  - id: call
    action: call_webhook
    url: "{{secrets.PAGER_URL}}"  # Save, then press s to set it.
    headers:
      authorization: "Bearer {{secrets.PAGER_TOKEN}}"
    body: '{"text": "{{trigger.text}}"}'
""",
}
