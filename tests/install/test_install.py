"""Each way to install, starting from the last commit, gives a working product.

Nothing here touches the system: all goes into temporary folders.
"""
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from rig import Client, Httpd, free_port, wait_until
from rig.system import HOST, SOURCE, Service, find_installed, shared_folder

# What is installed is under test, and not the optimiser.
QUICK = "CFLAGS=-O0"
POOLED = """
<TPool p>
</TPool>
<Location /pooled>
    TPoolUse p
</Location>
"""


def run(command, cwd, **env):
    """A shell command's output. The checkout's build is out of its sight."""
    result = subprocess.run(
        command, shell=True, cwd=cwd, text=True, timeout=900,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        env={"PATH": os.environ["PATH"] + ":/usr/sbin", "MAKEFLAGS": "-s -j2",
             **{name: str(value) for name, value in env.items()}})
    assert result.returncode == 0, f"{command}\n{result.stdout[-6000:]}"
    return result.stdout


def files(root):
    return {str(path.relative_to(root)) for path in root.rglob("*")
            if not path.is_dir()}


@pytest.fixture
def work():
    folder = shared_folder("tpool-install-")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def clone(work):
    run(f"git clone -q {shlex.quote(SOURCE.as_uri())} clone", work)
    return work / "clone"


def only(root, pattern):
    [path] = root.rglob(pattern)
    return path


def check_files(root):
    assert not list(root.rglob("*.la"))
    assert only(root, "libtpool.so.0").resolve().is_file()
    assert only(root, "libtpool.3*") and only(root, "mod_tpool.8*")
    assert only(root, "crawler.conf")

    def exports(name):
        return set(run(f"nm -Dj --defined-only {only(root, name)}",
                       root).split())
    declared = set(re.findall(r"^TPOOL_API [^(;]*?(tpool_\w+)\(", "".join(
        header.read_text() for header in root.rglob("tpool_*.h")), re.M))
    assert "tpool_create" in declared and exports("libtpool.so") == declared
    assert exports("mod_tpool.so") == {"tpool_module"}


def check_example(root, work, more=""):
    (work / "examples").mkdir()
    for source in (SOURCE / "examples").glob("*.[ch]"):
        shutil.copy(source, work / "examples")
    libdir = only(root, "libtpool.so").parent
    printed = run(
        f"cc lines.c -o counter $(pkg-config {more} --cflags --libs tpool) && "
        "seq 3 >three && ./counter three", work / "examples",
        PKG_CONFIG_PATH=libdir / "pkgconfig", LD_LIBRARY_PATH=libdir)
    assert printed == "3 three\n"
    for module in (work / "examples").glob("mod_*.c"):
        run(f"apxs -c $(pkg-config {more} --cflags-only-I tpool) "
            f"{module.name}",
            module.parent, PKG_CONFIG_PATH=libdir / "pkgconfig")
        assert (module.parent / f".libs/{module.stem}.so").exists()


def check_server(module, library):
    """The module finds its library with no help from the environment."""
    with Httpd(f"""
            LoadModule tpool_module {module}
            <Location /tpool-status>
                SetHandler tpool-status
            </Location>
            {POOLED}""", tpool=False) as httpd:
        httpd.write("pooled", "served")
        assert httpd.get("/pooled").text == "served"
        httpd.wait_pool("p", completed=1)
        maps = Path(f"/proc/{httpd.pid}/maps").read_text()
        assert str(library.resolve()) in maps


def check_prefix(prefix, work):
    check_files(prefix)
    check_example(prefix, work)
    check_server(only(prefix, "mod_tpool.so"), only(prefix, "libtpool.so"))


def check_headers(prefix):
    """Each stands alone, in each language."""
    flags = run("pkg-config --cflags tpool && echo -isystem "
                "$(apxs -q INCLUDEDIR)", prefix,
                PKG_CONFIG_PATH=prefix / "lib/pkgconfig").split()
    (prefix.parent / "use.h").write_text(
        "#include <mod_tpool.h>\ntpool_conf_t conf = TPOOL_CONF_DEFAULT;\n")
    for compiler in "cc -xc -std=c99", "c++ -xc++ -std=c++11":
        run(f"{compiler} -fsyntax-only -pedantic -Wall -Wextra -Werror "
            f"{' '.join(flags)} include/*.h ../use.h", prefix)


def test_tarball(clone, work):
    run(f"autoreconf -i && ./configure -q {QUICK} && make distcheck "
        f"DISTCHECK_CONFIGURE_FLAGS={QUICK} TESTS=", clone)
    source = work / "source"
    source.mkdir()
    run(f"tar xf {clone}/tpool-*.tar.gz --strip-components=1", source)
    assert set(run("git ls-files", clone).splitlines()) <= files(source)
    shutil.rmtree(clone)

    prefix = work / "prefix"
    run(f"./configure -q --prefix={prefix} {QUICK} && make install", source)
    shutil.rmtree(source)
    check_prefix(prefix, work)
    check_headers(prefix)


def test_clone(clone, work):
    prefix, stage = work / "prefix", work / "stage"
    run(f"autoreconf -i && ./configure -q --prefix={prefix} {QUICK} && "
        f"make install DESTDIR={stage}", clone)
    assert not prefix.exists()
    shutil.copytree(f"{stage}{prefix}", prefix, symlinks=True)
    assert len(files(stage)) == len(files(prefix))
    run(f"make uninstall DESTDIR={stage}", clone)
    assert not files(stage)
    shutil.rmtree(clone)
    check_prefix(prefix, work)
    manual = only(prefix, "mod_tpool.8").read_text()
    assert "Default: TPoolQueueSize 256" in manual


def apxs_of(work, version, minor):
    """This httpd's apxs, with headers that lack what came after 2.4.49."""
    include = work / f"include-{version}"
    shutil.copytree(run("apxs -q INCLUDEDIR", work).strip(), include,
                    ignore=shutil.ignore_patterns("mod_http2.h"))
    run(f"sed -i -E 's/(define MODULE_MAGIC_NUMBER_MINOR) .*/\\1 {minor}/; "
        r"s/\b(ap_thread_(create|current)|CONN_STATE_ASYNC_WAITIO)\b/no_&/' "
        "ap_mmn.h httpd.h", include)
    path = work / f"apxs-{version}"
    path.write_text(f"""#!/bin/sh
        case $2 in
        HTTPD_VERSION) echo {version} ;;
        INCLUDEDIR) echo {include} ;;
        *) exec apxs "$@" ;;
        esac""")
    path.chmod(0o755)
    return path


def test_oldest_httpd_and_default_prefix(clone, work):
    assert "httpd 2.4.49 or later is needed, and this is 2.4.6" in run(
        "autoreconf -i && ! ./configure -q "
        f"--with-apxs={apxs_of(work, '2.4.6', 23)}", clone)
    stage = work / "stage"
    run(f"./configure -q --with-apxs={apxs_of(work, '2.4.49', 110)} "
        f"CFLAGS=-Werror && make install DESTDIR={stage}", clone)
    assert all(name.startswith("usr/local/") for name in files(stage))
    assert "[/usr/local/lib]" in run(
        f"readelf -d {only(stage, 'mod_tpool.so')}", work)
    check_server(clone / "mod_tpool/.libs/mod_tpool.so",
                 clone / "lib/.libs/libtpool.so")


class DebianHttpd(Service):
    """Debian's own configuration, moved to a folder and a loopback port."""

    def __init__(self, root, config=""):
        super().__init__("debian")
        self.port = free_port()
        etc = root / "etc/apache2"
        (etc / "ports.conf").write_text(f"""
            Listen {HOST}:{self.port}
            ServerName localhost
            DocumentRoot {root}/www
            <Directory {root}/www>
                Require all granted
            </Directory>
            {config}""")
        program = str(find_installed("/usr/sbin", "apache2"))
        self.launch(
            [program, "-d", str(etc), "-DFOREGROUND"], lambda: self.get("/"),
            {**dict.fromkeys(["APACHE_RUN_DIR", "APACHE_LOG_DIR"],
                             str(self.root)),
             **dict.fromkeys(["APACHE_RUN_USER", "APACHE_RUN_GROUP"],
                             "#65534"),
             "APACHE_PID_FILE": f"{self.root}/pid",
             "LD_LIBRARY_PATH": str(only(root, "libtpool.so").parent)})

    def get(self, target, headers=None):
        with Client(self.port, False) as client:
            return client.request(target, "GET", headers)

    def answers(self):
        return [(response.status, response.text.replace(str(self.port), ""),
                 {**response.headers, "date": "", "content-length": ""})
                for response in map(self.get, ["/pooled", "/absent", "/.ht"])]


def a2enmod(root, *modules):
    run(f"{find_installed('/usr/sbin', 'a2enmod')} {' '.join(modules)}", root,
        APACHE_CONFDIR=root / "etc/apache2",
        APACHE_STATE_DIRECTORY=root / "state")


def test_debian_packages(clone, work):
    run("dpkg-buildpackage -b -us -uc", clone,
        DEB_BUILD_OPTIONS="nocheck noopt noautodbgsym parallel=2")
    run("lintian --allow-root --fail-on error,warning *.changes", work)
    assert "chart.js (= 3." in run(
        "dpkg-deb -f libapache2-mod-tpool_*.deb Built-Using", work)
    shutil.rmtree(clone)

    root = work / "root"
    for name in "libtpool0", "libtpool-dev", "libapache2-mod-tpool":
        run(f"dpkg-deb -x {name}_*.deb {root}", work)
    check_files(root)
    libdir = only(root, "libtpool.so").parent
    check_example(root, work, f"--define-variable=libdir={libdir} "
                  f"--define-variable=includedir={root}/usr/include")

    etc = root / "etc/apache2"
    stock = find_installed("/etc/apache2", "apache2.conf").parent
    shutil.copy(stock / "apache2.conf", etc)
    shutil.copytree(stock / "mods-available", etc / "mods-available",
                    dirs_exist_ok=True,
                    ignore=shutil.ignore_patterns("tpool.*"))
    load = etc / "mods-available/tpool.load"
    load.write_text(load.read_text().replace(" /usr/", f" {root}/usr/"))
    (etc / "envvars").touch()
    for folder in etc / "mods-enabled", root / "www", root / "state":
        folder.mkdir()
    (root / "www/pooled").write_text("served")

    a2enmod(root, "mpm_event", "authz_host", "remoteip")
    with DebianHttpd(root) as httpd:
        before = httpd.answers()
        assert [status for status, _, _ in before] == [200, 404, 403]
        assert httpd.get("/tpool-status").status == 404
    a2enmod(root, "tpool")
    with DebianHttpd(root, "RemoteIPHeader X-Client") as httpd:
        assert httpd.answers() == before
        assert httpd.get("/tpool-status").status == 200
        assert httpd.get("/tpool-status",
                         {"X-Client": "192.0.2.1"}).status == 403
    with DebianHttpd(root, POOLED) as httpd:
        assert httpd.answers() == before
        wait_until(lambda: httpd.get("/tpool-status?json").json()
                   ["pools"][0]["completed"] == 1)
