"""A Kubernetes API server of our own on loopback, and a stand-in for its missing kubelet."""

import asyncio
import base64
import json
import os
import re
import socket
import ssl
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.peers import installed
from tests.support.waiting import until

_TOKENS = "admin,admin,1,system:masters\nguest,guest,2\n"


@dataclass
class Cluster:
    folder: Path
    url: str

    @property
    def certificate(self):
        return self.folder / "apiserver.crt"

    def call(self, method, path, body=None):
        sort = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": "Bearer admin", "Content-Type": f"application/{sort}"}
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        tls = urllib.request.HTTPSHandler(
            context=ssl.create_default_context(cafile=self.certificate)
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        with opener.open(request, timeout=20) as response:
            return json.load(response)

    def namespace(self, name):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        server = {"server": self.url, "certificate-authority": str(self.certificate)}
        users = ("admin", "guest", "stranger")
        config = {
            "current-context": "admin",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": user, "user": {"token": user}} for user in users],
            "contexts": [
                {"name": user, "context": {"cluster": "test", "user": user, "namespace": name}}
                for user in users
            ],
        }
        (self.folder / f"{name}.kubeconfig").write_text(json.dumps(config))
        return Namespace(self, name, self.folder / f"{name}.kubeconfig")

    def is_up(self):
        with suppress(OSError):
            return self.call("GET", "/api/v1/namespaces/kube-system")


@dataclass
class Namespace:
    cluster: Cluster
    name: str
    kubeconfig: Path

    def call(self, method, path, body=None):
        return self.cluster.call(method, f"/api/v1/namespaces/{self.name}/{path}", body)

    def all(self, sort):
        return self.call("GET", sort)["items"]

    def report(self, pod, phase, **statuses):
        """Write a Pod's status, as its kubelet would."""
        self.call("PATCH", f"pods/{pod}/status", {"status": {"phase": phase, **statuses}})

    @asynccontextmanager
    async def kubelet(self, root):
        """Run the Pod that appears as local processes, with its mounts under `root`."""
        (secret,) = await until(lambda: self.all("secrets"))
        (pod,) = self.all("pods")
        name, spec = pod["metadata"]["name"], pod["spec"]
        (check,), (agent,) = spec["initContainers"], spec["containers"]
        data = {key: base64.b64decode(value) for key, value in secret["data"].items()}

        def start(container, command, **streams):
            env, cwd = _mounted(spec, container, data, root), f"{root}{container['workingDir']}"
            words = [_expanded(word, env) for word in command]
            return asyncio.create_subprocess_exec(*words, env=env, cwd=cwd, **streams)

        async def has_started():
            probe = await start(agent, agent["startupProbe"]["exec"]["command"])
            return await probe.wait() == 0

        process = await start(check, check["command"], stderr=subprocess.PIPE)
        try:
            said = (await process.communicate())[1].decode()
            if process.returncode:
                state = {"terminated": {"exitCode": process.returncode, "message": said}}
                status = {"name": check["name"], "state": state}
                self.report(name, "Failed", initContainerStatuses=[status])
            else:
                process = await start(agent, agent["command"])
                await until(has_started)
                status = {"name": agent["name"], "started": True, "state": {"running": {}}}
                self.report(name, "Running", containerStatuses=[status])
            yield process
        finally:
            if process.returncode is None:
                process.terminate()
            await process.wait()


def _mounted(spec, container, data, root):
    """Make a container's volumes, and return its variables."""
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    for path, volume in mounts.items():
        (folder := Path(f"{root}{path}")).mkdir(parents=True, exist_ok=True)
        for item in volume.get("secret", {}).get("items", ()):
            file, content = folder / item["path"], data[item["key"]]
            if not file.exists() or file.read_bytes() != content:  # A container may be reading it.
                file.write_bytes(content)
    env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}  # The image's part.
    for variable in container["env"]:
        if source := variable.get("valueFrom"):
            env[variable["name"]] = data[source["secretKeyRef"]["key"]].decode()
        else:
            value = _expanded(variable["value"], env)
            env[variable["name"]] = f"{root}{value}" if value.startswith(tuple(mounts)) else value
    return env


def _expanded(text, env):
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: env.get(m[1], m[0]) if m[1] else "$", text)


@contextmanager
def running_cluster(folder):
    with _held_port() as store, _held_port() as peer, _held_port() as port:
        yield from _serve(folder, store, peer, port)


@contextmanager
def _held_port():
    """Bound but not listening, so that a slow server can take it and nobody is handed it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def _serve(folder, store, peer, port):
    store, peer = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peer}"
    (folder / "tokens").write_text(_TOKENS)
    (folder / "signing").write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    flags = {
        "etcd": f"--data-dir=etcd --listen-client-urls={store} --advertise-client-urls={store} "
        f"--listen-peer-urls={peer} --initial-advertise-peer-urls={peer} "
        f"--initial-cluster=default={peer}",
        "kube-apiserver": f"--etcd-servers={store} --secure-port={port} --cert-dir=. "
        "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --token-auth-file=tokens "
        "--service-account-key-file=signing --service-account-signing-key-file=signing "
        "--service-account-issuer=test --service-cluster-ip-range=10.0.0.0/24 "
        "--authorization-mode=RBAC --endpoint-reconciler-type=none "
        "--disable-admission-plugins=ServiceAccount",
    }
    with ExitStack() as stack, (folder / "log").open("w") as log:
        for name, line in flags.items():
            command = [installed(f"kubernetes/bin/{name}"), *line.split()]
            server = subprocess.Popen(command, cwd=folder, env={}, stdout=log, stderr=log)
            stack.enter_context(server)
            stack.callback(server.kill)
        yield Cluster(folder, f"https://127.0.0.1:{port}")
