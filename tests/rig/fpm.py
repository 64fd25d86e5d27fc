"""A private PHP-FPM."""
import os
import shutil

from .system import (HOST, Daemon, find_installed, free_port, shared_folder,
                     wait_until)


class PhpFpm:
    """`handler` is the argument for httpd's SetHandler."""

    def __init__(self, children: int = 4) -> None:
        program = find_installed("/usr/sbin", "php-fpm*")
        self.port = free_port()
        self.handler = f"proxy:fcgi://{HOST}:{self.port}"
        self._root = shared_folder("tpool-fpm-")
        log = self._root / "fpm.log"
        config = self._root / "fpm.conf"
        config.write_text("\n".join([
            "[global]", f"error_log = {log}", "[www]",
            "user = nobody" if os.geteuid() == 0 else "",
            f"listen = {HOST}:{self.port}", "pm = static",
            f"pm.max_children = {children}", ""]))
        self._daemon = Daemon(
            [str(program), "-n", "-F", "-y", str(config)], log)
        try:
            wait_until(lambda: "ready to handle" in log.read_text(),
                       lambda: f"PHP-FPM to start:\n{log.read_text()}")
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "PhpFpm":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._daemon.kill()
        shutil.rmtree(self._root)
