"""The settings with which one git command signs in to a repository on the relay."""

from buzz_core.client.identity import Identity
from buzz_core.client.transport import relay_clock
from buzz_core.local import git
from buzz_core.nostr import nip98
from buzz_core.nostr.address import RelayAddress


def settings_for(relay: RelayAddress, identity: Identity, url: str) -> list[tuple[str, str]]:
    only_this = [("credential.helper", ""), ("http.followRedirects", "false")]
    if signer := identity.signer:
        return [*only_this, *signer.git_settings(relay)]
    login = nip98.login_for_git(url, relay_clock.now(relay)).sign(identity.keys)
    headers = [f"Authorization: {nip98.header_for(login)}"]
    if attestation := identity.attestation:
        headers.append(f"x-auth-tag: {attestation.to_json()}")
    return [
        *only_this,
        *git.pin_settings(relay),
        *git.proxy_settings(relay),
        *((f"http.{url}.extraHeader", header) for header in headers),
    ]
