"""Servers that pass /app/ to a backend, so many requests at a time."""

from collections.abc import Callable

from rig import Backend, HAProxy, Httpd
from rig.system import HOST, find_installed

QUEUE = 256

Rival = Callable[[Backend], Httpd | HAProxy]


def _httpd(backend: Backend, config: str, tpool: bool) -> Httpd:
    return Httpd(f"ProxyPass /app/ {backend.url}/\nMaxKeepAliveRequests 0\n"
                 + config, modules=["proxy", "proxy_http"], tpool=tpool,
                 children=2, threads=64)


def pool(threads: int, timeout: str = "10s", more: str = "") -> Rival:
    return lambda backend: _httpd(backend, f"""
        <TPool app>
            TPoolMaxThreads {threads}
            TPoolQueueSize {QUEUE}
            TPoolQueueTimeout {timeout}
            {more}
        </TPool>
        <Location /app/>
            TPoolUse app
        </Location>""", tpool=True)


def haproxy(threads: int, timeout: str = "10s", more: str = "") -> Rival:
    """With no httpd between it and the backend."""
    return lambda backend: HAProxy(f"""
        defaults
            mode http
            option abortonclose
            timeout connect 10s
            timeout client 60s
            timeout server 60s
            timeout queue {timeout}
        listen app
            bind "${{BIND}}"
            {more}
            server app {HOST}:{backend.port} maxconn {threads}""")


def mod_qos(limits: dict[str, int]) -> Rival:
    """It has no queue. `limits` are by path."""
    # Debian's build uses PCRE without linking to it.
    pcre = find_installed("/usr/lib", "*/libpcre.so.3")
    module = find_installed("/usr/lib/apache2/modules", "mod_qos.so")
    return lambda backend: _httpd(backend, "\n".join([
        f"LoadFile {pcre}", f"LoadModule qos_module {module}",
        "LogLevel qos:crit",
        *(f"QS_LocRequestLimit {path} {limit}"
          for path, limit in limits.items())]), tpool=False)
