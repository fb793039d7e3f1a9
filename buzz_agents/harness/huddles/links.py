"""What a huddle needs of the rest of the harness."""

from collections.abc import Callable
from dataclasses import dataclass

from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.events.classifier import Classified, EventClassifier
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.state.ledger import Ledger
from buzz_core.client.live_client import LiveClient


@dataclass(frozen=True, kw_only=True)
class HarnessLinks:
    config: HarnessConfig
    client: LiveClient
    ledger: Ledger
    classifier: EventClassifier
    publisher: Publisher
    background_tasks: BackgroundTasks
    handle: Callable[[Classified], None]
    is_open: Callable[[str], bool]
    """Whether the request with this id is waiting, or being worked on."""
    note_activity: Callable[[], None]
