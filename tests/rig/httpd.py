"""A private httpd, in a temporary folder and on free loopback ports."""
import functools
import os
import re
import shutil
import signal
import subprocess
import textwrap
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence, Union

from .http1 import Body, Client, Headers, Response
from .http2 import H2Client
from .system import (HOST, SOURCE, Daemon, allow_many_sockets,
                     descriptor_targets, find_installed, free_port, running,
                     shared_folder, wait_until)

NOBODY = 65534
READY = "resuming normal operations"
FAULT = re.compile(r"exit signal|AH00050|AH00060|AH0004[567]|Assertion"
                   r"|assertion .* failed|\w+Sanitizer|runtime error:"
                   r"|Valgrind:")
"""A process that crashed or would not stop, or a sanitizer's report."""


class ServerFault(AssertionError):
    """httpd did not start, crashed or did not stop."""


@functools.cache
def _apxs(variable: str) -> str:
    return subprocess.check_output(
        [os.environ.get("APXS", "apxs"), "-q", variable], text=True).strip()


@functools.cache
def _program() -> str:
    return f"{_apxs('SBINDIR')}/{_apxs('TARGET')}"


@functools.cache
def _built_in() -> str:
    return subprocess.check_output([_program(), "-l"], text=True)


@functools.cache
def _key_and_certificate() -> bytes:
    return subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
        "-subj /CN=localhost -addext basicConstraints=CA:FALSE -keyout -"
        .split(), check=True, capture_output=True).stdout


def module_path() -> Path:
    """mod_tpool.so in $TPOOL_BUILD, or else in the source tree."""
    build = os.environ.get("TPOOL_BUILD") or SOURCE
    return Path(build).resolve() / "mod_tpool/.libs/mod_tpool.so"


def _load(name: str) -> str:
    folder = Path(_apxs("LIBEXECDIR"))
    if f"mod_{name}.c" in _built_in():
        return ""
    path = (find_installed(str(folder), "libphp*.so") if name == "php"
            else folder / f"mod_{name}.so")
    return f"LoadModule {name}_module {path}"


class Httpd:
    """Starts on entering `with`; on leaving, stops and raises any fault.

    config      text that ends httpd.conf, and so overrides the rest. It may
                use ${ROOT}, ${DOCS}, ${PORT} and ${TLS_PORT}.
    modules     short names, such as "proxy_http" or "php"
    tpool       load mod_tpool, and serve /tpool-status
    children, threads
                a fixed number of children, and the workers in each; prefork
                gets children x threads processes
    tls, http2  listen on `tls_port` too; offer h2 and h2c
    access_log  a LogFormat, or None for no access log
    env         more environment for httpd. Each $TPOOL_HTTPD_X also becomes
                its $X, as in TPOOL_HTTPD_LD_PRELOAD.
    open_files  the soft and hard limits on open files

    $TPOOL_WRAPPER is a command, such as valgrind, that httpd runs under.
    """

    def __init__(self, config: str = "", *, modules: Sequence[str] = (),
                 mpm: str = "event", tpool: bool = True, children: int = 1,
                 threads: int = 8, tls: bool = False, http2: bool = False,
                 access_log: Optional[str] = None,
                 env: Optional[Mapping[str, str]] = None,
                 open_files: Optional[tuple[int, int]] = None) -> None:
        allow_many_sockets()
        self.mpm = mpm
        self.root = shared_folder("tpool-httpd-")
        self.docs = self.folder("docs")
        self.config_path = self.root / "httpd.conf"
        self.port = free_port()
        self.tls_port = free_port()
        self.url = f"http://{HOST}:{self.port}"
        self.tls_url = f"https://{HOST}:{self.tls_port}"
        self._daemon: Optional[Daemon] = None
        self._env = {
            **os.environ,
            **{name.removeprefix("TPOOL_HTTPD_"): value
               for name, value in os.environ.items()
               if name.startswith("TPOOL_HTTPD_")},
            **(env or {})}
        self._command = [*os.environ.get("TPOOL_WRAPPER", "").split(),
                         _program(), "-f", str(self.config_path)]
        if open_files:
            self._command[:0] = ["prlimit", "--nofile=%d:%d" % open_files]
        names = [f"mpm_{mpm}", "unixd", "log_config", "authz_core",
                 "authz_host", *modules, *["ssl"] * tls, *["http2"] * http2]
        self._preamble = "\n".join([
            *map(_load, dict.fromkeys(names)),
            self._basics(), _sizes(mpm, children, threads),
            f'CustomLog access.log "{access_log}"' if access_log else "",
            "Protocols h2 h2c http/1.1" if http2 else "",
            "ScriptSock cgid" if "cgid" in modules else "",
            self._tls() if tls else "", _tpool() if tpool else "", ""])
        self.folder("run")
        self.configure(config)

    def __enter__(self) -> "Httpd":
        try:
            return self.start()
        except BaseException:
            self._discard()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def folder(self, name: str) -> Path:
        """Make a folder under `root` in which the children can write."""
        path = self.root / name
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o755)
        if os.geteuid() == 0:
            os.chown(path, NOBODY, NOBODY)
        return path

    def write(self, name: str, content: Union[str, bytes]) -> Path:
        """Put a file under `docs`; one that starts with #! can be run."""
        data = content.encode() if isinstance(content, str) else content
        path = self.docs / name
        self.folder(str(path.parent))
        path.write_bytes(data)
        path.chmod(0o755 if data.startswith(b"#!") else 0o644)
        return path

    def configure(self, config: str) -> None:
        """Replace the text that ends httpd.conf."""
        self.config_path.write_text(
            self._preamble + textwrap.dedent(config) + "\n")

    def check_config(self, *more: str) -> "subprocess.CompletedProcess[str]":
        """Run `httpd -t`; all that it prints is in `stdout`."""
        return subprocess.run(
            [*self._command, "-t", *more], env=self._env, text=True,
            timeout=60, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def start(self) -> "Httpd":
        """Wait for the children too. One that still lacks some of its workers
        counts as busy, and so closes idle connections."""
        starts = self.error_log().count(READY)
        self._daemon = Daemon([*self._command, "-DFOREGROUND"],
                              self.root / "error.log", self._env)
        self._await_ready(starts)
        wait_until(lambda: self._parent.exited() or self._parent.at_rest(),
                   "the children to start")
        return self

    def graceful(self, config: Optional[str] = None) -> None:
        """Restart gracefully, and wait until the parent has done so."""
        if config is not None:
            self.configure(config)
        self._restart(signal.SIGUSR1)

    def restart(self) -> None:
        self._restart(signal.SIGHUP)

    def graceful_stop(self) -> None:
        """Ask for a graceful stop; `wait_exit` waits for it."""
        self._parent.send(signal.SIGWINCH)

    def stop(self) -> None:
        """Stop at once, as `apachectl stop` does."""
        self._parent.send(signal.SIGTERM)
        self.wait_exit()

    def wait_exit(self) -> None:
        wait_until(self._parent.exited,
                   lambda: f"httpd to exit:\n{self.error_log()[-4000:]}")

    def kill_child(self, pid: int) -> None:
        """Kill a child outright and see it gone. httpd logs nothing."""
        if pid not in self.children():
            raise ValueError(f"{pid} is not a child of this server")
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not running(pid), f"child {pid} to die")

    def check_log(self) -> None:
        """Raise ServerFault if the error log tells of one."""
        log = self.error_log()
        if fault := FAULT.search(log):
            start = max(0, fault.start() - 1000)
            raise ServerFault(log[start:start + 10000])

    def close(self) -> None:
        """Stop, remove the folder, and raise ServerFault after a crash."""
        try:
            if self._daemon:
                self.stop()
                self.check_log()
                if status := self._daemon.exit_status():
                    raise ServerFault(f"exit status {status}:\n"
                                      f"{self.error_log()[-4000:]}")
        finally:
            self._discard()

    @property
    def pid(self) -> int:
        return self._parent.pid

    def children(self) -> list[int]:
        """The parent's live children, with mod_cgid's daemon if loaded."""
        return self._parent.children()

    def held_open(self) -> list[str]:
        """The sockets and files that children have opened, and not closed."""
        inherited = descriptor_targets(self.pid)
        return [target for pid in self.children()
                for target in descriptor_targets(pid)
                if target.startswith(("socket:", "/"))
                and target not in inherited]

    def error_log(self) -> str:
        return self._read("error.log")

    def access_log(self) -> list[str]:
        return self._read("access.log").splitlines()

    def connect(self, tls: bool = False, **options: Any) -> Client:
        return Client(self.tls_port if tls else self.port, tls, **options)

    def connect_h2(self, tls: bool = False) -> H2Client:
        return H2Client(self.tls_port if tls else self.port, tls)

    def get(self, target: str, method: str = "GET", headers: Headers = None,
            body: Body = None, tls: bool = False) -> Response:
        """Make one request, on a connection of its own."""
        with self.connect(tls) as client:
            return client.request(target, method, headers, body)

    def status(self) -> Any:
        """/tpool-status?json, decoded."""
        response = self.get("/tpool-status?json",
                            headers={"Connection": "close"})
        if response.status != 200:
            raise ServerFault(f"the status page answered {response}")
        return response.json()

    def pool(self, name: str) -> dict[str, Any]:
        """One pool's entry in the status."""
        pools: dict[str, dict[str, Any]] = {
            pool["name"]: pool for pool in self.status()["pools"]}
        return pools[name]

    def wait_pool(self, name: str, **figures: int) -> None:
        """Wait until the pool shows all these figures at once."""
        wait_until(lambda: figures.items() <= self.pool(name).items(),
                   lambda: f"{figures} in {self.pool(name)}")

    @property
    def _parent(self) -> Daemon:
        if not self._daemon:
            raise ServerFault("httpd has not been started")
        return self._daemon

    def _read(self, name: str) -> str:
        path = self.root / name
        return path.read_text(errors="replace") if path.exists() else ""

    def _restart(self, number: signal.Signals) -> None:
        starts = self.error_log().count(READY)
        self._parent.send(number)
        self._await_ready(starts)

    def _await_ready(self, starts: int) -> None:
        wait_until(lambda: self._parent.exited()
                   or self.error_log().count(READY) > starts,
                   lambda: f"httpd to start:\n{self.error_log()[-4000:]}")
        if self._parent.exited():
            raise ServerFault(f"httpd exited:\n{self.error_log()[-4000:]}")

    def _discard(self) -> None:
        if self._daemon:
            self._daemon.kill()
            self._daemon = None
        shutil.rmtree(self.root, ignore_errors=True)

    def _basics(self) -> str:
        return textwrap.dedent(f"""\
            Define ROOT {self.root}
            Define DOCS {self.docs}
            Define PORT {self.port}
            Define TLS_PORT {self.tls_port}
            ServerRoot {self.root}
            DocumentRoot {self.docs}
            DefaultRuntimeDir run
            PidFile run/httpd.pid
            ErrorLog error.log
            ServerName localhost
            Listen {HOST}:{self.port}
            ListenBacklog 4096
            """) + (f"User #{NOBODY}\nGroup #{NOBODY}"
                    if os.geteuid() == 0 else "")

    def _tls(self) -> str:
        path = self.root / "localhost.pem"
        path.write_bytes(_key_and_certificate())
        return textwrap.dedent(f"""\
            Listen {HOST}:{self.tls_port} https
            <VirtualHost {HOST}:{self.tls_port}>
                ServerName localhost
                SSLEngine on
                SSLCertificateFile {path}
            </VirtualHost>""")


def _sizes(mpm: str, children: int, threads: int) -> str:
    workers = children * threads
    if mpm == "prefork":
        sizes = dict(ServerLimit=workers, StartServers=workers,
                     MinSpareServers=1, MaxSpareServers=workers)
    else:
        # Spare slots let a new generation start while the old one finishes.
        sizes = dict(ServerLimit=children * 4 + 4, StartServers=children,
                     ThreadLimit=max(threads, 64), ThreadsPerChild=threads,
                     MinSpareThreads=1, MaxSpareThreads=workers + threads)
    sizes["MaxRequestWorkers"] = workers
    return "\n".join(f"{name} {value}" for name, value in sizes.items())


def _tpool() -> str:
    return textwrap.dedent(f"""\
        LoadModule tpool_module "{module_path()}"
        <Location /tpool-status>
            SetHandler tpool-status
            Require local
        </Location>""")
