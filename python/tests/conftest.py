import socket

import pytest


@pytest.fixture(scope="session")
def only_loopback():
    """Ray and Slurm listen on every interface, so they are started only where there is no other."""
    with open("/proc/net/route") as routes:
        if len(routes.readlines()) > 1:
            pytest.skip("needs a network with only loopback: use scripts/python.sh")
    assert socket.gethostbyname("localhost") == "127.0.0.1"
