"""Which pool TPoolUse picks for a request."""
import pytest

from sites import pool, use

# name: the configuration, a request in the pool q, and one in no pool
SCOPES = {
    "server": ("TPoolUse q\n" + use("none", "/file"), "/d/a.txt", "/file"),
    "location": (use("q", "/d/"), "/d/a.txt", "/file"),
    "directory": ("<Directory ${DOCS}/d>\nTPoolUse q\n</Directory>",
                  "/d/a.txt", "/file"),
    "files": ("<Files *.txt>\nTPoolUse q\n</Files>", "/d/a.txt", "/file"),
    "if": ("<If \"%{QUERY_STRING} == 'slow'\">\nTPoolUse q\n</If>",
           "/d/a.txt?slow", "/file"),
    "inherited": (use("q", "/d/") + "<Location /d/a.txt>\nRequire all granted"
                  "\n</Location>", "/d/a.txt", "/file"),
    "overridden": (use("p", "/d/") + use("q", "/d/a.txt"), "/d/a.txt",
                   "/file"),
    "other case": (use("Q", "/") + use("None", "/file"), "/d/a.txt", "/file"),
}


@pytest.mark.parametrize("name", SCOPES)
def test_scope_picks_the_pool(serve, name):
    config, inside, outside = SCOPES[name]
    site = serve(config, pool(), pool("q"))
    site.write("d/a.txt", "text")
    assert site.get(inside).status == site.get(outside).status == 200
    site.wait_logged("GET /d/a.txt 200 q")
    site.wait_logged("GET /file 200 -")
    site.settle("q", completed=1)


def test_virtual_hosts_inherit_or_override(serve):
    hosts = {"inherits": "", "own": "TPoolUse q", "free": "TPoolUse none"}
    site = serve(pool(), pool("q"), "TPoolUse p", *(
        f"<VirtualHost *:${{PORT}}>\nServerName {name}\n{text}\n</VirtualHost>"
        for name, text in hosts.items()), access_log="%v %{tpool-name}n")
    client = site.connect()
    for name in hosts:
        assert client.request("/file", headers={"Host": name}).status == 200
    for line in "inherits p", "own q", "free -":
        site.wait_logged(line)


def test_request_that_is_denied_takes_no_place(serve):
    site = serve(pool(queue=0),
                 "<Location /p/file>\nRequire all denied\n</Location>")
    site.occupy()
    assert site.get("/p/file").status == 403


def test_htaccess_cannot_choose_a_pool(serve):
    site = serve(pool(), "<Directory ${DOCS}>\nAllowOverride All\n"
                 "</Directory>")
    site.write("p/.htaccess", "TPoolUse none\n")
    assert site.get("/p/file").status == 500
    assert "TPoolUse not allowed here" in site.error_log()
