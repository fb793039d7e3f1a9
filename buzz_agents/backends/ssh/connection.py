"""The caller's side: send a request to the host, and explain ssh's errors."""

import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from buzz_agents.backends.launch import Launch
from buzz_agents.backends.protocol import DEPLOY_PERSONA, UNKNOWN_OP
from buzz_agents.backends.ssh.config import SshConfig
from buzz_agents.config.deploy_payload import RemovalRequest
from buzz_agents.redaction import last_lines
from buzz_core.errors import BuzzError, InvalidInput, NotFound

ON_THE_HOST = "--here"

_TIMEOUT_SECONDS = 300
_HOST = re.compile(r"(\w[\w.+@-]*@)?[\w:][\w.:%-]*", re.ASCII)
# Exit codes: ssh's own, and two of the script's.
_SSH_FAILED = 255
_NO_HARNESS = 90
_NO_PROVIDER = 91
_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=20",
    "ServerAliveInterval=15",
    "ControlMaster=no",
    "RemoteCommand=none",
    "ForwardAgent=no",
    # A tunnel that ends with this session would make the relay seem reachable.
    "ClearAllForwardings=yes",
)
# Fixed text, which any login shell passes on as it is. All that varies comes on stdin.
_SCRIPT = "; ".join(
    [
        "cd",
        "IFS= read -r harness",
        'PATH="$PATH:$HOME/.local/bin"',
        f'found=$(command -v -- "$harness") || exit {_NO_HARNESS}',
        f'test -x "$found" || exit {_NO_HARNESS}',
        'found=$(readlink -f -- "$found" 2>/dev/null || echo "$found")',
        'provider="${found%/*}/buzz-backend-ssh"',
        f'test -x "$provider" || exit {_NO_PROVIDER}',
        f'exec "$provider" {ON_THE_HOST}',
    ]
)
_SSH_ERRORS = {
    "IDENTIFICATION HAS CHANGED": "The host key of {host} has changed. Find out why before you "
    "correct known_hosts.",
    "Host key verification failed": "The host key of {host} is not known. Connect once with ssh, "
    "and check its fingerprint.",
    "Permission denied (": "{host} refused the login. Set up a login that asks nothing: a key in "
    "ssh-agent or in your ssh config.",
    "": "Cannot connect to {host}. Check the host, the port and your ssh config.",
}


class _Reply(msgspec.Struct):
    ok: bool
    error: str = ""
    found: bool = False


def deploy(launch: Launch, config: SshConfig) -> None:
    request: dict[str, object] = {
        "op": "deploy",
        "agent": launch.payload,
        "provider_config": config,
    }
    if launch.persona:
        request |= {"op": DEPLOY_PERSONA, "persona": launch.persona}
    _ask(request, config, "take a persona's skills, MCP servers, hooks and limits")


def remove(removal: RemovalRequest, config: SshConfig) -> bool:
    request = {"op": "remove", "removal": removal, "provider_config": config}
    return _ask(request, config, "remove an agent").found


def _ask(request: Mapping[str, object], config: SshConfig, purpose: str) -> _Reply:
    harness = re.sub(r"^~/", "./", config.harness)
    try:
        result = subprocess.run(
            _command(config),
            input=f"{harness}\n".encode() + msgspec.json.encode(request),
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except FileNotFoundError:
        raise NotFound("There is no ssh on this machine. Install OpenSSH's client.") from None
    except subprocess.TimeoutExpired:
        raise BuzzError(
            f"{config.host} did not finish in {_TIMEOUT_SECONDS} seconds. Check it with ssh, and "
            "try again."
        ) from None
    reply = _reply(result.stdout)
    if reply is None:
        raise BuzzError(
            _explain_failure(result.returncode, result.stderr.decode(errors="replace"), config)
        )
    if reply.error.startswith(UNKNOWN_OP):
        raise BuzzError(
            f"The buzz-tui on {config.host} is too old to {purpose}. Install this version there."
        )
    if not reply.ok:
        raise BuzzError(f"On {config.host}: {reply.error}")
    return reply


def _command(config: SshConfig) -> list[str]:
    if not _HOST.fullmatch(config.host):
        raise InvalidInput("That is not a host. Write it like build-box or ada@build.example.com.")
    command = ["ssh", "-T", *(f"-o{option}" for option in _OPTIONS)]
    if config.port:
        command += ["-p", str(config.port)]
    if config.ssh_config:
        command += ["-F", str(Path(config.ssh_config).expanduser())]
    return [*command, "--", config.host, f"sh -c '{_SCRIPT}'"]


def _reply(output: bytes) -> _Reply | None:
    """A login script may print too, and need not end its line."""
    _, start, rest = output.rpartition(b'{"ok":')
    with suppress(msgspec.DecodeError, UnicodeError):
        return msgspec.json.decode((start + rest).partition(b"\n")[0], type=_Reply)
    return None


def _explain_failure(code: int, stderr: str, config: SshConfig) -> str:
    if code == _NO_HARNESS:
        return (
            f"“{config.harness}” is not installed on {config.host}. Install buzz-tui there, or "
            "give the path of its buzz-acp."
        )
    if code == _NO_PROVIDER:
        return (
            f"The buzz-acp on {config.host} has no buzz-backend-ssh beside it. Install this "
            "version of buzz-tui there."
        )
    if code == _SSH_FAILED:
        cause = next(ours for theirs, ours in _SSH_ERRORS.items() if theirs in stderr)
        return f"{cause.format(host=config.host)} ssh said: {last_lines(stderr, 2)}"
    return (
        f"{config.host} gave no answer (exit code {code}). Check that ssh can run commands there, "
        f"and that buzz-tui works there.\n{last_lines(stderr)}"
    ).strip()
