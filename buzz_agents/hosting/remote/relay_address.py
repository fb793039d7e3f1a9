"""The address at which another machine finds the relay."""

import socket

from buzz_agents.hosting.sharing import Sharing, SharingMethod
from buzz_core.errors import InvalidInput
from buzz_core.local.proxy import is_loopback
from buzz_core.nostr.address import RelayAddress


def relay_for(ours: RelayAddress, sharing: Sharing | None, typed: str) -> RelayAddress:
    """Return the relay's address for a remote agent, or say why it has none.

    `sharing` is given for the owner's own workspace. A `typed` loopback address means a tunnel.
    """
    known = (sharing and sharing.address(ours.port)) or ours
    tunnel = f"run `ssh -fNR {ours.port}:127.0.0.1:{ours.port} HOST` and give {ours} as its relay"
    if typed:
        address = RelayAddress.parse(typed)
        names = [known, ours, RelayAddress(socket.gethostname().lower(), ours.port)]
        if known.secure and (address.host, address.port) == (known.host, known.port):
            return known
        if sharing and address.canonical not in {each.canonical for each in names}:
            raise InvalidInput(
                f"Your workspace does not answer to {address}. Share it under that address with "
                f"/share, or {tunnel}."
            )
        return address
    if sharing and sharing.has_lost_its_address:
        raise InvalidInput(f"This machine is no longer {sharing.where}. Choose anew with /share.")
    if is_loopback(known.host) and not (
        sharing and sharing.method in (SharingMethod.ADDRESS, SharingMethod.PROXY)
    ):
        remedy = "Share your workspace with /share" if sharing else "Give its public address"
        raise InvalidInput(
            f"Another machine cannot reach the relay at {known}. {remedy}, or {tunnel}."
        )
    return known


def likely_cause(relay: RelayAddress) -> str:
    if is_loopback(relay.host):
        return f"Most likely no tunnel leads from there to {relay}."
    return f"Most likely it cannot reach {relay} from there: check the address and any firewall."
