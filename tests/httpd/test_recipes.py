"""Each file in conf/recipes does what its comments say."""
from rig.system import SOURCE
from sites import gated_php, pool, statuses

RECIPES = SOURCE / "conf/recipes"


def recipe(name):
    """A Site needs a pool p, which stays idle here."""
    return f'{pool()}\nInclude "{RECIPES}/{name}.conf"'


def test_slow_api_is_limited_and_its_probe_does_not_wait(serve, backend):
    site = serve(f"Define API_URL {backend.url}", recipe("proxy"), threads=4)
    clients = site.flood(40, "/api/report?gate=g")
    backend.wait_active(16)
    site.wait_pool("api", active=16, queued=24)
    assert site.get("/api/health").status == 200
    assert site.get("/file").status == 200
    backend.open("g")
    assert statuses(clients) == [200] * 40


def test_php_administration_answers_while_the_site_is_flooded(
        serve, backend, fpm):
    site = serve(f"Define FPM_HANDLER {fpm.handler}", recipe("php-fpm"),
                 modules=["proxy_fcgi"], threads=4)
    site.write("index.php", gated_php(backend))
    site.write("wp-admin/index.php", "<?php echo 6 * 7;")
    site.write("wp-admin/style.css", "")
    clients = site.flood(20, "/index.php")
    backend.wait_active(6)
    site.wait_pool("php", active=6, queued=14)
    assert site.get("/wp-admin/style.css").status == 200
    assert site.get("/wp-admin/index.php").text == "42"
    site.settle("php-admin", completed=1)
    backend.open("g")
    assert statuses(clients) == [200] * 20


def test_busy_site_does_not_slow_its_neighbour(serve, backend):
    site = serve(recipe("sites"),
                 "Use PooledSite *:${PORT} shop.test ${DOCS} 3",
                 "Use PooledSite *:${PORT} blog.test ${DOCS} 2",
                 modules=["macro"], threads=4)
    clients = [site.connect().send("/free/?gate=g",
                                   headers={"Host": "blog.test"})
               for _ in range(10)]
    site.wait_pool("blog.test", active=2, queued=8)
    assert site.get("/file", headers={"Host": "shop.test"}).status == 200
    site.settle("shop.test", completed=1, max_threads=3)
    backend.open("g")
    assert statuses(clients) == [200] * 10


def test_mod_php_leaves_processes_for_files(serve, backend):
    site = serve(recipe("mod-php"), modules=["php"], mpm="prefork",
                 threads=32)
    site.write("index.php", gated_php(backend))
    clients = site.occupy(8, "/index.php") + site.flood(8, "/index.php")
    site.wait_pool("php", active=8, queued=8)
    assert site.get("/index.php").status == 503
    assert site.get("/file").status == 200
    backend.open("g")
    assert statuses(clients) == [200] * 16


def test_crawler_is_told_to_slow_down_and_people_are_served(serve, backend):
    site = serve(recipe("crawler"), f"ProxyPass /search {backend.url}/search",
                 "RemoteIPHeader X-Client",
                 modules=["remoteip"])
    bot = {"User-Agent": "ExampleBot", "X-Client": "192.0.2.1"}
    clients = [site.connect().send("/search?gate=g", headers=bot)
               for _ in range(34)]
    site.wait_pool("search", active=2, queued=32)
    refused = site.get("/search", headers=bot)
    assert refused.status == 429 and int(refused.headers["retry-after"]) > 0
    assert site.get("/search", headers={"X-Client": "192.0.2.2"}).status == 200

    # Someone who shares the crawler's address takes a place from it.
    person = site.connect().send("/search", headers={"X-Client": "192.0.2.1"})
    site.wait_pool("search", rejected_evicted=1)
    backend.release("g")
    assert person.read().status == 200
    backend.open("g")
    assert sorted(statuses(clients)) == [200] * 33 + [429]
