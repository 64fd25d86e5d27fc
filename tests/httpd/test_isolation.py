"""A busy pool holds none of the server's workers, and needs no tuning."""
import pytest

from rig import pattern, wait_until
from sites import HUGE, closes, pool, statuses, use


def kept(site):
    """With few keepers, a pause may end a connection. Blocked ones end all."""
    def stays_open():
        client = site.connect()
        response = client.request("/p/file")
        assert response.status == 200
        return not closes(response) and client
    return wait_until(stays_open, "a connection to be kept")


def test_one_child_serves_others_behind_a_long_queue(serve, backend):
    site = serve(pool(threads=10, queue=1000), threads=3)
    clients = site.flood(1010)
    site.wait_pool("p", active=10, queued=1000)
    assert site.get("/file").text == "outside\n"
    assert site.get("/free/").status == 200
    backend.open("g")
    assert statuses(clients) == [200] * 1010
    site.settle(completed=1010)


def test_idle_kept_connections_do_not_lock_others_out(serve):
    site = serve(pool(threads=1, queue=1), threads=3)
    clients = [kept(site) for _ in range(200)]
    assert site.get("/file").status == 200
    assert clients[-1].request("/file").status == 200


def test_waiting_on_a_kept_connection_holds_no_thread(serve, backend):
    site = serve(pool(queue=20), threads=3)
    clients = [kept(site) for _ in range(12)]
    for client in clients[1:]:
        client.send("/p/app/?gate=g")
    site.wait_pool("p", active=1, queued=10)
    assert clients[0].request("/file").status == 200
    backend.open("g")
    assert statuses(clients[1:]) == [200] * 11


def test_pending_output_holds_no_pool_thread(serve):
    site = serve(pool(), threads=3)
    body = pattern(HUGE)
    site.write("p/large", body)
    slow = site.flood(4, "/p/large", receive_buffer=65536)
    site.settle(completed=4)
    assert kept(site).request("/file").status == 200
    assert all(client.read().body == body for client in slow)


@pytest.mark.parametrize("route", ["ProxyPass", "balancer", "SetHandler"])
def test_pool_larger_than_a_child_gets_enough_backend_connections(
        serve, backend, route):
    url = f"{backend.url}/wide"
    routes = {
        "ProxyPass": f"ProxyPass /wide {url}",
        "balancer": f"<Proxy balancer://b>\nBalancerMember {url}\n</Proxy>\n"
                    "ProxyPass /wide balancer://b",
        "SetHandler": f"<Location /wide>\nSetHandler proxy:{backend.url}\n"
                      "</Location>"}
    site = serve(pool(threads=40), use("p", "/wide"), routes[route], threads=4,
                 modules=["proxy_balancer", "slotmem_shm",
                          "lbmethod_byrequests"])
    clients = site.occupy(40, "/wide?gate=g")
    backend.open("g")
    assert statuses(clients) == [200] * 40


def test_backend_connections_are_raised_in_a_virtual_host(serve, backend):
    site = serve(pool(threads=40), f"""
        <VirtualHost *:${{PORT}}>
            <Location /wide>
                ProxyPass {backend.url}/wide
                TPoolUse p
            </Location>
        </VirtualHost>""", threads=4)
    clients = site.occupy(40, "/wide?gate=g")
    backend.open("g")
    assert statuses(clients) == [200] * 40


def test_explicit_proxy_max_is_kept(serve, backend):
    site = serve(pool(threads=8), use("p", "/narrow"),
                 f"ProxyPass /narrow {backend.url}/narrow max=2", threads=4)
    clients = site.flood(8, "/narrow?gate=g")
    site.wait_pool("p", active=8)
    backend.wait_active(2)
    backend.open("g")
    assert statuses(clients) == [200] * 8
    assert backend.peak == 2


def test_cache_hit_needs_no_place(serve):
    site = serve(pool(queue=0), """
        CacheRoot ${ROOT}/run
        CacheEnable disk /p/file
        CacheQuickHandler off
        Header set Cache-Control max-age=600
        """, modules=["cache", "cache_disk", "headers"])
    assert site.get("/p/file").status == 200
    site.settle(completed=1)
    site.occupy()
    assert site.get("/p/file").text == "inside\n"


def test_soft_limit_on_open_files_is_raised(serve, backend):
    site = serve(pool(queue=400), open_files=(128, 4096))
    clients = site.flood(401)
    site.wait_pool("p", active=1, queued=400)
    backend.open("g")
    assert statuses(clients) == [200] * 401


def test_low_hard_limit_on_open_files_shortens_the_queue(serve, backend):
    site = serve(pool(queue=5000), open_files=(400, 400))
    assert "open files" in site.error_log()
    room = site.pool("p")["queue_size"]
    assert 0 < room < 400
    clients = site.flood(1 + room)
    site.wait_pool("p", active=1, queued=room)
    assert site.get("/p/file").status == 503
    assert site.get("/free/").status == 200
    backend.open("g")
    assert statuses(clients) == [200] * (1 + room)
    site.hang_up()
    site.graceful()
    assert site.get("/p/file").status == 200
    assert "Too many open files" not in site.error_log()
