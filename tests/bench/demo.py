"""./bootstrap demo: the flood benchmark, then a server to look at."""

import signal
import sys

from . import flood
from .signals import unwind_on_signals


def main() -> None:
    unwind_on_signals()
    with flood.compare(rounds=3) as (httpd, _):
        print("\nThe difference between the servers is conf/demo/pool.conf.")
        if sys.stdin.isatty() and sys.stdout.isatty():
            print(f"\n  Status page   {httpd.url}/tpool-status"
                  f"\n  Slow URL      {httpd.url}/slow/?delay=1"
                  f"\n  File          {httpd.url}/1k"
                  "\n\nPress Ctrl-C to stop the server.")
            signal.pause()


if __name__ == "__main__":
    main()
