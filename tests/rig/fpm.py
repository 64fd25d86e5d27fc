"""A private PHP-FPM."""
import os

from .system import HOST, Service, find_installed, free_port


class PhpFpm(Service):
    """`handler` is the argument for httpd's SetHandler."""

    def __init__(self, children: int = 4) -> None:
        program = find_installed("/usr/sbin", "php-fpm*")
        super().__init__("fpm")
        self.port = free_port()
        self.handler = f"proxy:fcgi://{HOST}:{self.port}"
        config = self.root / "fpm.conf"
        config.write_text("\n".join([
            "[global]", f"error_log = {self.log}", "[www]",
            "user = nobody" if os.geteuid() == 0 else "",
            f"listen = {HOST}:{self.port}", "pm = static",
            f"pm.max_children = {children}", ""]))
        self.launch([str(program), "-n", "-F", "-y", str(config)],
                    lambda: "ready to handle" in self.log.read_text())
