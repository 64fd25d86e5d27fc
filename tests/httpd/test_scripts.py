"""CGI and PHP under a pool's limits."""
from sites import gated_php, in_parallel, pool, statuses

CGI = """
<Files *.cgi>
    SetHandler cgi-script
    Options ExecCGI
</Files>
"""
FRONT_CONTROLLER = """
<Directory ${DOCS}/blog>
    AllowOverride All
</Directory>
<FilesMatch \\.php$>
    SetHandler %s
    TPoolUse p
</FilesMatch>
"""


def gated_cgi(backend):
    return f"""#!/bin/bash
exec 3<>/dev/tcp/127.0.0.1/{backend.port}
printf 'GET /?%s HTTP/1.1\\r\\n\\r\\n' "$QUERY_STRING" >&3
read -r <&3
printf 'Content-Type: text/plain\\n\\n%s' "$QUERY_STRING"
"""


def test_one_script_ending_does_not_kill_another(serve, backend):
    site = serve(pool(threads=16), CGI, modules=["cgid"], threads=3)
    site.write("p/wait.cgi", gated_cgi(backend))
    clients = [site.connect().send(f"/p/wait.cgi?gate={n}") for n in range(16)]
    backend.wait_active(16)
    for n, client in enumerate(clients):
        backend.open(str(n))
        assert client.read().text == f"gate={n}"


def test_scripts_in_several_children_get_their_own_output(serve, backend):
    # A client can ask again before its last request has left the pool.
    site = serve(pool(threads=16, queue=160), CGI, modules=["cgid"],
                 children=3, threads=3)
    site.write("p/wait.cgi", gated_cgi(backend))

    def ask(n):
        for turn in range(10):
            query = f"delay=0.0{(n + turn) % 4}&n={n}"
            assert site.get(f"/p/wait.cgi?{query}").text == query
    in_parallel(16, ask)
    site.settle(completed=160)


def test_php_fpm_runs_within_the_limit(serve, backend, fpm):
    site = serve(pool(threads=6), FRONT_CONTROLLER % fpm.handler,
                 modules=["proxy_fcgi"], threads=3)
    site.write("wait.php", gated_php(backend))
    clients = site.flood(10, "/wait.php")
    backend.wait_active(6)
    site.wait_pool("p", active=6, queued=4)
    backend.open("g")
    assert [client.read().text for client in clients] == ["ok\n"] * 10
    assert backend.peak == 6


def test_front_controller_is_limited_and_the_rest_stays_up(
        serve, backend, fpm):
    site = serve(pool(threads=2, queue=100), FRONT_CONTROLLER % fpm.handler,
                 modules=["proxy_fcgi", "rewrite"], threads=8)
    site.write("blog/index.php", gated_php(backend))
    site.write("blog/.htaccess", "RewriteEngine on\n"
               "RewriteCond %{REQUEST_FILENAME} !-f\n"
               "RewriteRule . index.php [L]\n")
    clients = site.flood(30, "/blog/a-post")
    backend.wait_active(2)
    site.wait_held_or_refused(30)
    assert site.get("/file").status == 200
    refused = site.pool("p")["rejected"]
    backend.open("g")
    assert sorted(statuses(clients)) == (
        [200] * (30 - refused) + [503] * refused)
    assert backend.peak == 2


def test_mod_php_on_prefork_runs_within_the_limit(serve, backend):
    site = serve(pool(threads=2), FRONT_CONTROLLER % "application/x-httpd-php",
                 modules=["php"], mpm="prefork", threads=12)
    site.write("wait.php", gated_php(backend))
    clients = site.flood(3, "/wait.php")
    backend.wait_active(2)
    site.wait_pool("p", active=2, queued=1)
    backend.open("g")
    assert [client.read().text for client in clients] == ["ok\n"] * 3
    assert backend.peak == 2
