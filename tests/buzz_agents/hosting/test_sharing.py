import subprocess

import pytest

from buzz_agents.hosting.sharing import Sharing, SharingMethod, ssh_destination


@pytest.mark.parametrize("host", ["192.0.2.2", "2001:db8::2"])
@pytest.mark.parametrize("port", [22, 2222])
def test_a_guests_tunnel_goes_to_the_port_that_we_came_by(monkeypatch, host, port):
    monkeypatch.setenv("SSH_CONNECTION", f"192.0.2.1 50000 {host} {port}")
    command = Sharing.checked(SharingMethod.TUNNEL, ssh_destination()).tunnel_command(3000)
    # -G prints what ssh would do, and connects to nothing.
    settings = subprocess.check_output(["sh", "-c", command.replace("ssh", "ssh -G -F none", 1)])
    assert {f"hostname {host}", f"port {port}"} <= set(settings.decode().splitlines())
