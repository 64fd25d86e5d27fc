"""Clients that leave at each stage of a request."""

import random
import time

from rig import Client, Httpd, encode_request


def _after_asking(client: Client) -> None:
    client.send("/pooled/1k")


def _in_the_header(client: Client) -> None:
    client.sock.sendall(encode_request("GET", "/pooled/1k")[:-4])


def _in_the_body(client: Client) -> None:
    client.sock.sendall(
        encode_request("POST", "/pooled/1k", body=bytes(2000))[:-1000])


def _while_the_handler_runs(client: Client) -> None:
    client.send("/pooled/slow/?delay=0.005")


def _in_the_response(client: Client) -> None:
    client.send("/pooled/1m").read_head()


def _between_requests(client: Client) -> None:
    client.request("/pooled/1k")


def _in_a_pipeline(client: Client) -> None:
    client.sock.sendall(encode_request("GET", "/pooled/1k") * 3)
    client.read()


MOMENTS = [_after_asking, _in_the_header, _in_the_body,
           _while_the_handler_runs, _in_the_response, _between_requests,
           _in_a_pipeline]


def hang_up(httpd: Httpd, seconds: float, chance: random.Random) -> int:
    """Close or reset one connection after another. Returns how many."""
    deadline = time.monotonic() + seconds
    count = 0
    while time.monotonic() < deadline:
        with httpd.connect(tls=chance.random() < 0.2,
                           receive_buffer=1 << 14) as client:
            chance.choice(MOMENTS)(client)
            if chance.random() < 0.5:
                client.reset()
        count += 1
    return count
