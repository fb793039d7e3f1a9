"""Make sure that a namespace has exactly one live Pod for an agent.

The Pod comes first and owns its Secret. So the loser of a race writes no Secret, and the cluster
deletes a Secret whose Pod is gone.
"""

import time
from contextlib import suppress

from buzz_agents.backends.kubernetes import manifests
from buzz_agents.backends.kubernetes.cluster import Cluster
from buzz_agents.backends.kubernetes.config import PodConfig
from buzz_agents.backends.kubernetes.pods import Pod
from buzz_agents.backends.launch import Launch, name_of
from buzz_core.errors import BuzzError, Conflict

_POLL_SECONDS = 0.5
_DELETION_SECONDS = 90


def deploy(cluster: Cluster, launch: Launch, config: PodConfig) -> None:
    pod = _ensure_pod(cluster, launch, config)
    # Also for a Pod that another deploy made, which may have been cut off before this step.
    if pod.is_pending and manifests.is_up_to_date(pod, launch, config):
        try:
            cluster.create_secret(manifests.secret(launch, config, pod))
        except BuzzError:
            with suppress(BuzzError):
                cluster.remove(pod)
            raise
    _wait_for_start(cluster, pod, config.wait_seconds)


def remove(cluster: Cluster, key: str) -> bool:
    if pod := _existing(cluster, key):
        cluster.remove(pod)
    return pod is not None


def _ensure_pod(cluster: Cluster, launch: Launch, config: PodConfig) -> Pod:
    pod = _existing(cluster, launch.identity.key)
    # Only once, or two deploys with different settings would replace each other's Pod for ever.
    if (
        pod
        and pod.is_pending
        and (pod.is_stuck or not manifests.is_up_to_date(pod, launch, config))
    ):
        cluster.remove(pod)
        pod = _existing(cluster, launch.identity.key)
    deadline = time.monotonic() + _DELETION_SECONDS
    while time.monotonic() < deadline:
        if pod is None:
            if made := cluster.create_pod(manifests.pod(launch, config)):
                return made
        elif not pod.has_ended:
            return pod
        elif pod.metadata.deletion_timestamp:
            time.sleep(_POLL_SECONDS)
        else:
            cluster.remove(pod)
        pod = _existing(cluster, launch.identity.key)
    raise BuzzError(f"The last Pod {launch.name} is still being deleted. Deploy again later.")


def _existing(cluster: Cluster, key: str) -> Pod | None:
    pod = cluster.pod(name := name_of(key))
    if pod and not manifests.belongs_to_agent(pod, key):
        raise Conflict(
            f"The Pod {name} in {cluster.namespace} is not this agent's, so it was left "
            "alone. Remove it, or use another namespace."
        )
    return pod


def _wait_for_start(cluster: Cluster, pod: Pod, seconds: int) -> None:
    name, deadline = pod.metadata.name, time.monotonic() + seconds
    while True:
        now = cluster.pod(name)
        if now is None or now.metadata.uid != pod.metadata.uid:
            cluster.remove(pod)
            raise BuzzError(f"The Pod {name} was deleted or replaced as it started. Deploy again.")
        if now.has_ended or now.is_stuck:
            cluster.remove(now)
            raise BuzzError(
                f"The Pod {name} did not start, and was removed. Correct this, and deploy again.\n"
                + now.problem
            )
        if now.has_started or not seconds:
            return
        if time.monotonic() > deadline:
            raise BuzzError(
                f"The Pod {name} has not started in {seconds} seconds, and still may. Deploy again "
                f"to wait longer or to change its settings.\n{now.problem}"
            )
        time.sleep(_POLL_SECONDS)
