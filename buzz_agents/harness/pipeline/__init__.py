"""From a mention to its reply. Read these in order.

- `event_handler.py` classifies an event, and gives a request to the `Scheduler`.
- `dispatcher.py` carries out the scheduler's commands, such as to start a turn.
- `turns.py` prompts the runtime, which posts its answer with `buzz`, and publishes the outcome.

`notification_handler.py` takes what comes from outside the channels.
"""
