"""`buzz-backend-kubernetes` against a real API server."""

import asyncio
import os
import uuid

import pytest

from buzz_core.errors import BuzzError
from buzz_core.nostr import Keys
from tests.support import deploying
from tests.support.agent import Scout
from tests.support.cluster import running_cluster
from tests.support.deploying import API_KEY, DOCS_TOKEN, agent_for, check_it_works
from tests.support.programs import unused_port
from tests.support.relay import agent_of, person
from tests.support.waiting import until

pytestmark = pytest.mark.interop

IMAGE = "registry.invalid/buzz-agent:1"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
async def space(cluster):
    await until(cluster.is_up, lambda: (cluster.folder / "log").read_text()[-2000:])
    return cluster.namespace(f"t{uuid.uuid4().hex}")


@pytest.fixture
def agent():
    """One whose relay is not there."""
    return agent_for(agent_of(person()), f"ws://127.0.0.1:{unused_port()}")


async def deploy(space, agent, **settings):
    config = {"image": IMAGE, "wait_seconds": 0} | settings
    return await deploying.deploy("kubernetes", agent, config, KUBECONFIG=str(space.kubeconfig))


def only_pod(space):
    """Also checks that the one Secret is this Pod's."""
    (pod,), (secret,) = space.all("pods"), space.all("secrets")
    assert secret["metadata"]["ownerReferences"][0]["uid"] == pod["metadata"]["uid"]
    assert secret["metadata"]["name"] == pod["spec"]["volumes"][1]["secret"]["secretName"]
    return pod


def is_empty(space):
    return space.all("pods") == space.all("secrets") == []


async def test_the_pod_answers_and_is_replaced_only_once_it_has_ended(space, relay, tmp_path):
    scout = await Scout.enrol(relay, tmp_path / "unused")
    agent, name = agent_for(scout.identity, scout.owner.relay), f"buzz-agent-{scout.key[:12]}"
    racing = asyncio.gather(*(deploy(space, agent, wait_seconds=60) for _ in range(2)))
    async with space.kubelet(tmp_path) as harness:
        assert await racing == [{"ok": True, "agent_id": name}] * 2
        await check_it_works(scout, tmp_path / "home" / "agent" / "buzz-agents" / name)
        pod = only_pod(space)
        assert not scout.identity.keys.secret_is_in(str(pod)) and API_KEY not in str(pod)
        spec, (secret,) = pod["spec"], space.all("secrets")
        assert (spec["restartPolicy"], spec["terminationGracePeriodSeconds"]) == ("Never", 60)
        assert spec["automountServiceAccountToken"] is False
        assert spec["securityContext"]["fsGroup"] == spec["securityContext"]["runAsGroup"]
        assert spec["volumes"][1]["secret"]["defaultMode"] == 0o440
        assert secret["data"]["BUZZ_ACP_EXIT_AFTER_INACTIVITY"] == "NzIwMA=="  # 7200

        assert (await deploy(space, agent, cpu_limit=3))["ok"] and only_pod(space) == pod
        await scout.ask("!shutdown")
        assert await harness.wait() == 0
    ended = {"name": "agent", "state": {"terminated": {"exitCode": 0}}}
    space.report(name, "Succeeded", containerStatuses=[ended])
    assert (await deploy(space, agent, cpu_limit=3))["ok"]
    assert only_pod(space)["spec"]["containers"][0]["resources"]["limits"]["cpu"] == "3"


async def test_a_persona_comes_in_the_secret_if_that_can_hold_it(
    space, relay, tmp_path, monkeypatch
):
    monkeypatch.setenv("KUBECONFIG", str(space.kubeconfig))
    files = {"skills/review/table.bin": os.urandom(990_000)}
    host, agent, scout = await deploying.persona_agent(relay, tmp_path, files=files)
    agent = await deploying.moved(host, agent, "kubernetes", {"image": IMAGE})
    monkeypatch.setenv("DOCS_TOKEN", "x" * 100_000)
    with pytest.raises(BuzzError, match="a Secret holds 1,048,576"):
        await host.start(agent)
    assert is_empty(space)

    monkeypatch.setenv("DOCS_TOKEN", DOCS_TOKEN)
    starting = asyncio.create_task(host.start(agent))
    async with space.kubelet(tmp_path):
        await starting
        workdir = tmp_path / "home/agent/buzz-agents" / f"buzz-agent-{agent.key[:12]}"
        await deploying.check_its_persona_came(scout, workdir)
        assert DOCS_TOKEN not in str(only_pod(space))
        assert (await host.delete(agent)).left == ""
    assert is_empty(space)


async def test_a_pod_that_cannot_start_is_explained_and_removed(space, agent, tmp_path):
    deploying = asyncio.create_task(deploy(space, agent, wait_seconds=60))
    async with space.kubelet(tmp_path):
        assert "cannot be reached from there" in (await deploying)["error"]
    assert is_empty(space)

    deploying = asyncio.create_task(deploy(space, agent, wait_seconds=60))
    await until(lambda: space.all("secrets"))
    waiting = {"reason": "ImagePullBackOff", "message": "no such image"}
    status = {"name": "check", "state": {"waiting": waiting}}
    space.report(only_pod(space)["metadata"]["name"], "Pending", initContainerStatuses=[status])
    assert "ImagePullBackOff: no such image" in (await deploying)["error"]
    assert is_empty(space)


async def test_a_waiting_pod_is_repaired_or_given_new_settings(space, agent):
    assert "has not started in 1 seconds" in (await deploy(space, agent, wait_seconds=1))["error"]
    pod = only_pod(space)
    space.call("DELETE", "secrets")  # As if that deploy had been cut off.
    assert (await deploy(space, agent))["ok"] and only_pod(space) == pod
    await asyncio.gather(*(deploy(space, agent, image=f"{IMAGE}.{n}") for n in range(2)))
    assert only_pod(space)["spec"]["containers"][0]["image"] != IMAGE


async def test_a_pod_that_is_not_the_agents_is_left_alone(space, agent):
    name = (await deploy(space, agent))["agent_id"]
    other = {"buzz.block.xyz/agent-pubkey-full": name[-12:] + "0" * 52}
    space.call("PATCH", f"pods/{name}", {"metadata": {"annotations": other}})
    space.report(name, "Failed")
    pod = only_pod(space)
    assert "is not this agent's" in (await deploy(space, agent))["error"]
    key, where = Keys.parse(agent["private_key_nsec"]).public, {"KUBECONFIG": str(space.kubeconfig)}
    assert not (await deploying.remove("kubernetes", key, {"image": IMAGE}, **where))["ok"]
    assert only_pod(space) == pod


async def test_a_refusal_is_explained_and_leaves_nothing(space, agent):
    rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{space.name}"
    named = {"metadata": {"name": "pods"}}
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "create", "delete"]}]
    space.cluster.call("POST", f"{rbac}/roles", named | {"rules": rules})
    binding = {
        "roleRef": {"kind": "Role", "name": "pods"},
        "subjects": [{"kind": "User", "name": "guest"}],
    }
    space.cluster.call("POST", f"{rbac}/rolebindings", named | binding)
    for settings, expected in [
        ({"context": "guest"}, 'cannot create resource "secrets"'),
        ({"context": "stranger"}, "Log in to the cluster again"),
        ({"context": "absent"}, "kubeconfig is not usable"),
        ({"namespace": "absent"}, "Create the namespace"),
        ({"memory_limit": "lots"}, "Correct the provider's settings"),
    ]:
        assert expected in (await deploy(space, agent, **settings))["error"]
    gone = f"https://127.0.0.1:{unused_port()}"
    space.kubeconfig.write_text(space.kubeconfig.read_text().replace(space.cluster.url, gone))
    assert f"Cannot reach the cluster at {gone}" in (await deploy(space, agent))["error"]
    assert is_empty(space)
