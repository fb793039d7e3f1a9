"""The owner's variables that a sandbox gets. It starts from none."""

import re
import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from buzz_agents.config.runtime_needs import FOLDER_VARIABLES, RuntimeNeeds
from buzz_agents.sandbox.isolation import LOOPBACK

_PLAIN = re.compile(
    r"PATH|USER|LOGNAME|SHELL|TERM|TZ|LANG|LANGUAGE|LC_\w+|NO_COLOR|NO_BROWSER|DO_NOT_TRACK"
    r"|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)|EMAIL|PYENV_VERSION|RUSTUP_TOOLCHAIN|GOTOOLCHAIN"
)
_CERTIFICATES = re.compile(
    r"(NIX_)?SSL_CERT_FILE|SSL_CERT_DIR|NODE_EXTRA_CA_CERTS|(REQUESTS|CURL|AWS)_CA_BUNDLE"
    r"|GIT_SSL_CAINFO|PIP_CERT|CARGO_HTTP_CAINFO"
)
_TOOLCHAINS = re.compile(
    r"JAVA_HOME|GOROOT|PYENV_ROOT|RBENV_ROOT|RUSTUP_HOME|NVM_DIR|VOLTA_HOME|ASDF_(DATA_)?DIR"
    r"|DOTNET_ROOT|ANDROID_HOME|CUDA_HOME"
)
_MIRRORS = re.compile(
    r"(?i:npm_config_registry)|(PIP|UV)_(EXTRA_)?INDEX_URL|UV_DEFAULT_INDEX|GOPROXY"
    r"|COREPACK_NPM_REGISTRY"
)
_MIRROR_SETTINGS = {
    ".npmrc": ("npm_config_registry", "registry"),
    ".pip/pip.conf": ("PIP_INDEX_URL", "index[-_]url"),
    ".config/pip/pip.conf": ("PIP_INDEX_URL", "index[-_]url"),
}
_FILES_OF_A_RUNTIME = ("_FILE", "_CONFIG", "_EXECUTABLE", "_PATH", "_CERT")
_UNPROXIED = "localhost,127.0.0.1,::1"


def passed_on(
    outside: Mapping[str, str], needs: RuntimeNeeds, allowed: Collection[str]
) -> dict[str, str]:
    def is_passed(name: str, value: str) -> bool:
        if _MIRRORS.fullmatch(name) and "@" not in value:  # That would be a password.
            return True
        is_listed = any(x.fullmatch(name) for x in (_PLAIN, _CERTIFICATES, _TOOLCHAINS))
        return is_listed or name in allowed or name.startswith(needs.variable_prefixes)

    dropped = FOLDER_VARIABLES.values()
    return {x: value for x, value in outside.items() if is_passed(x, value) and x not in dropped}


def mirrors_in_settings() -> dict[str, str]:
    """The files themselves stay outside, since they may hold tokens."""
    found = {}
    for name, (variable, key) in _MIRROR_SETTINGS.items():
        with suppress(OSError, UnicodeError):
            text = (Path.home() / name).read_text("utf-8-sig")
            if url := re.search(
                rf"""(?im)^{key}\s*[=:] *["']?(https?://[^\s"'@$]+)(?![^\s"'])""", text
            ):
                found[variable] = url[1]
    return found


def for_servers(inside: Mapping[str, str], allowed: Collection[str]) -> dict[str, str]:
    """Return those that an MCP server's commands need too. A model's key is not among them."""
    listed = (_CERTIFICATES, _TOOLCHAINS, _MIRRORS)
    return {
        name: value
        for name, value in inside.items()
        if name in allowed or any(each.fullmatch(name) for each in listed)
    }


def paths_in(variables: Mapping[str, str], needs: RuntimeNeeds) -> list[Path]:
    """Return what the variables point to, and would be of no use without."""

    def is_needed(name: str, path: Path) -> bool:
        if name.startswith(needs.variable_prefixes) and name.endswith(_FILES_OF_A_RUNTIME):
            return path.is_file()
        is_listed = _CERTIFICATES.fullmatch(name) or _TOOLCHAINS.fullmatch(name)
        return bool(is_listed) and not Path.home().is_relative_to(path)

    named = ((name, Path(value)) for name, value in variables.items() if value.startswith("/"))
    return [path for name, path in named if is_needed(name, path)]


def for_sandbox(home: Path, proxy_port: int) -> dict[str, str]:
    url = f"http://{LOOPBACK}:{proxy_port}"
    proxies = {"http_proxy": url, "https_proxy": url, "no_proxy": _UNPROXIED}
    # Java reads neither HOME nor the usual variables.
    java = {"user.home": home, "aether.connector.http.useSystemProperties": "true"}
    for scheme in ("http", "https"):
        java |= {f"{scheme}.proxyHost": LOOPBACK, f"{scheme}.proxyPort": proxy_port}
    return {
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        "NODE_USE_ENV_PROXY": "1",
        "JAVA_TOOL_OPTIONS": shlex.join(f"-D{name}={value}" for name, value in java.items()),
        "HOME": str(home),
        "IS_SANDBOX": "1",  # Without it, Claude Code refuses root its mode that never asks.
    }
