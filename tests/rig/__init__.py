"""Private servers and raw clients for the tests, the demo and the benchmarks.

    with Backend() as backend, Httpd(f'''
            <TPool slow>
                TPoolMaxThreads 2
            </TPool>
            <Location /slow>
                ProxyPass {backend.url}
                TPoolUse slow
            </Location>''', modules=["proxy", "proxy_http"]) as httpd:
        assert httpd.get("/slow/?delay=0.1").status == 200

Everything listens on loopback, lives in a temporary folder, and ends with its
`with` block.
"""
from .backend import Backend, Seen, pattern
from .fpm import PhpFpm
from .haproxy import HAProxy
from .http1 import Client, Closed, Response, encode_request
from .http2 import H2Client, StreamReset
from .httpd import Httpd, ServerFault, module_path
from .prometheus import Prometheus, promtool
from .system import free_port, wait_until

__all__ = [
    "Backend", "Client", "Closed", "H2Client", "Httpd", "PhpFpm", "Response",
    "Seen", "ServerFault", "StreamReset", "encode_request", "free_port",
    "module_path", "pattern", "wait_until",
    "HAProxy", "Prometheus", "promtool",
]
