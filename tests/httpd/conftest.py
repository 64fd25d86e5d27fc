import contextlib

import pytest

from rig import Backend, PhpFpm
from sites import Site


@pytest.fixture
def servers():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def backend(servers):
    """Ends before the servers, which so have no handler stuck at a gate."""
    with Backend() as running:
        yield running


@pytest.fixture
def serve(servers, backend):
    """Starts a Site from pieces of configuration."""
    def start(*config, **options):
        site = servers.enter_context(
            Site(backend, "\n".join(config), **options))
        servers.callback(lambda: print(site.error_log()[-4000:]))
        servers.callback(site.hang_up)
        return site
    return start


@pytest.fixture(scope="session")
def fpm():
    with PhpFpm(children=8) as running:
        yield running
