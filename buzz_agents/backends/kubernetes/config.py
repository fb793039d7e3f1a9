"""The settings of `buzz-backend-kubernetes`: Buzz's, and then ours."""

from typing import Annotated

from msgspec import Meta

from buzz_agents.backends.protocol import BackendConfig, Inactivity


class PodConfig(BackendConfig, frozen=True):
    image: Annotated[
        str,
        Meta(title="Image", description="Built from buzz-tui's Containerfile, with the runtime."),
    ]
    context: Annotated[
        str, Meta(title="Context", description="From your kubeconfig. Empty is the current one.")
    ] = ""
    namespace: Annotated[
        str, Meta(title="Namespace", description="It must exist. Empty is the context's.")
    ] = ""
    cpu_request: Annotated[str, Meta(title="CPU request", description="Such as 500m.")] = "1"
    memory_request: Annotated[str, Meta(title="Memory request", description="Such as 1Gi.")] = "2Gi"
    cpu_limit: Annotated[str, Meta(title="CPU limit", description="At least the request.")] = "2"
    memory_limit: Annotated[
        str, Meta(title="Memory limit", description="At least the request.")
    ] = "4Gi"
    inactivity_seconds: Inactivity = 7200
    service_account: Annotated[
        str, Meta(title="Service account", description="Empty is the namespace's default.")
    ] = ""
    api_access: Annotated[
        bool,
        Meta(title="Cluster access", description="Give the agent that service account's token."),
    ] = False
    wait_seconds: Annotated[
        int,
        Meta(ge=0, le=420, title="Wait", description="Seconds to wait for its start; 0 is none."),
    ] = 300
