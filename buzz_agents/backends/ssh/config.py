"""The settings of `buzz-backend-ssh`."""

from typing import Annotated

from msgspec import Meta

from buzz_agents.backends.protocol import BackendConfig, Inactivity


class SshConfig(BackendConfig, frozen=True):
    host: Annotated[
        str, Meta(title="Host", description="As you give it to ssh: an alias, or user@host.")
    ]
    port: Annotated[
        int, Meta(ge=0, le=65535, title="Port", description="0 leaves it to your ssh config.")
    ] = 0
    ssh_config: Annotated[
        str, Meta(title="ssh config", description="A file to use in place of ~/.ssh/config.")
    ] = ""
    folder: Annotated[
        str,
        Meta(
            title="Working folder",
            description="On the host. Empty makes a new one under ~/buzz-agents.",
        ),
    ] = ""
    harness: Annotated[
        str, Meta(title="Path of buzz-acp", description="On the host, if it is not on PATH.")
    ] = "buzz-acp"
    path: Annotated[
        str,
        Meta(
            title="More PATH",
            description="Folders on the host that hold the runtime, separated by colons.",
        ),
    ] = ""
    inactivity_seconds: Inactivity = 0
