"""Requests that a per-directory rewrite redirects."""
import pytest

from sites import MOD_STATUS, pool, statuses, use

mpms = pytest.mark.parametrize("mpm", ["event", "prefork"])
REWRITES = """
<Directory ${DOCS}>
    RewriteEngine on
    RewriteRule ^p/to-q$ /free/q/
    RewriteRule ^p/to-none$ /free/
    RewriteRule ^p/to-p$ /p/app/
    RewriteRule ^p/twice$ /once
    RewriteRule ^once$ /free/
    RewriteRule ^p/sorry$ /file
</Directory>
"""


@pytest.fixture
def rewriting(serve):
    def start(*config, **options):
        return serve(*config, pool("q"), use("q", "/free/q/"), REWRITES,
                     MOD_STATUS, modules=["rewrite", "status"], **options)
    return start


@mpms
def test_only_the_pool_of_the_target_is_used(rewriting, mpm):
    site = rewriting(pool(queue=0), mpm=mpm)
    site.occupy()
    assert site.get("/p/to-q").text == "ok\n"
    site.settle("q", completed=1)
    site.wait_pool("p", active=1, completed=0, rejected=0)
    site.wait_logged("GET /p/to-q 200 q")


@mpms
def test_first_pool_applies_once_unless_the_target_has_another(
        rewriting, backend, mpm):
    site = rewriting(pool(queue=0), mpm=mpm)
    targets = ["/p/to-none", "/p/to-p", "/p/twice"]
    for done, target in enumerate(targets, 1):
        assert site.get(target).text == "ok\n"
        site.settle(completed=done)
    site.occupy(1, "/p/to-none?gate=g")
    assert [site.get(target).status for target in targets] == [503] * 3
    site.wait_logged("GET /p/to-none 503 p")


@pytest.mark.parametrize("target, name", [
    ("to-q", "q"), ("to-none", "p"), ("twice", "p")])
def test_rewritten_waiters_hold_no_worker(rewriting, backend, target, name):
    site = rewriting(pool(), threads=3)
    clients = site.flood(9, f"/p/{target}?gate=g")
    site.wait_pool(name, active=1, queued=8)
    site.wait_workers(busy=1)
    backend.open("g")
    assert statuses(clients) == [200] * 9
    site.settle(name, completed=9)


@mpms
def test_rewritten_error_document_is_served_from_the_full_pool(rewriting, mpm):
    site = rewriting(pool(queue=0), "ErrorDocument 503 /p/sorry", mpm=mpm)
    site.occupy()
    response = site.get("/p/to-none")
    assert (response.status, response.text) == (503, "outside\n")
    site.wait_pool("p", rejected=1)


def test_naming_the_rewrite_handler_does_not_escape_the_pool(rewriting):
    site = rewriting(pool(queue=0), "<Location /p/file>\n"
                     "SetHandler redirect-handler\n</Location>")
    site.occupy()
    assert site.get("/p/file").status == 503
