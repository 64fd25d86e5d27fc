"""What `httpd -t` accepts, and what it says about the rest."""
import time

import psutil
import pytest

from rig import Httpd
from sites import pool, use


@pytest.fixture(scope="module")
def httpd():
    server = Httpd(modules=["macro"])
    yield server
    server.close()


def inside(*lines):
    return "\n".join(["<TPool p>", *lines, "</TPool>"])


def accepted(httpd, config):
    httpd.configure(config)
    result = httpd.check_config()
    assert result.returncode == 0, result.stdout


def refused(httpd, config, culprit, *words):
    """The error names the last line that is `culprit`, and has each word."""
    httpd.configure(config)
    lines = httpd.config_path.read_text().splitlines()
    number = len(lines) - lines[::-1].index(culprit)
    result = httpd.check_config()
    assert result.returncode == 1, result.stdout
    path = str(httpd.config_path)
    assert (f"line {number} of {path}" in result.stdout
            or f"{path}:{number}" in result.stdout), result.stdout
    message = result.stdout.replace(path, "").lower()
    for word in words:
        assert word.lower() in message


@pytest.mark.parametrize("line", [
    "TPoolMaxThreads 1", "TPoolMaxThreads 10000", "tpoolmaxthreads\t\"8\"",
    "TPoolQueueSize 0", "TPoolQueueSize 100000",
    "TPoolCoreThreads 0", "TPoolCoreThreads 16",
    *(f"TPoolRejectPolicy {policy}" for policy in
      ["Abort", "CallerRuns", "Discard", "DiscardOldest", "callerruns"]),
    *(f"{directive} {time}"
      for directive in ["TPoolQueueTimeout", "TPoolIdleTimeout"]
      for time in ["10", "10s", "1.5s", "500ms", "2m", "1h", "5S", '"10 s"',
                   "1ms", "24h"])])
def test_setting_is_accepted(httpd, line):
    accepted(httpd, inside(line))


@pytest.mark.parametrize("config", [
    "", "TPoolUse none", inside(), "TPoolUse p\n" + inside(),
    "<tpool p>\n</tpool>", '<TPool "p">\n</TPool>', "<TPool p >\n</TPool>",
    "<TPool A-z_0.9>\n</TPool>\nTPoolUse a-Z_0.9",
    f"<TPool {'n' * 63}>\n</TPool>",
    inside("# a comment", "", "TPoolCoreThreads 50", "TPoolMaxThreads 50"),
    "Define N 4\n" + inside("TPoolMaxThreads ${N}"),
    f"<IfModule tpool_module>\n{inside()}\n</IfModule>\nTPoolUse p",
    f"<IfModule mod_tpool.c>\n{inside()}\n</IfModule>\nTPoolUse p",
    inside("<IfDefine !BIG>", "TPoolMaxThreads 2", "</IfDefine>"),
    "<Macro Pool $n>\n<TPool $n>\nTPoolMaxThreads 2\n</TPool>\n</Macro>\n"
    "Use Pool a\nUse Pool b\nTPoolUse b",
    inside("TPoolQueueTimeout 2 m \t", " \t", "# caf\u00e9 \u90dd\r"),
    inside("TPoolQueueSize \\", "4"), inside().replace("\n", "\r\n")])
def test_configuration_is_accepted(httpd, config):
    accepted(httpd, config)


@pytest.mark.parametrize("directive, values, words", [
    ("TPoolMaxThreads", ["0", "-1", "10001", "4x", "1.5", "4294967297",
                         "9" * 30, "1,000", "= 4", "4;", "4 # four"],
     ["10000"]),
    ("TPoolQueueSize", ["-1", "100001", "many"], ["100000"]),
    ("TPoolCoreThreads", ["-1", "x"], []),
    ("TPoolQueueTimeout", ["5sx", "-1", "0", "25h", "0.1ms", "s", "nan",
                           "inf", "9" * 30, "1,5s", "1m30s", "1e3", "0x10"],
     ["ms"]),
    ("TPoolIdleTimeout", ["5sx", "-5s"], ["ms"]),
    ("TPoolRejectPolicy", ["Drop"],
     ["Abort", "CallerRuns", "Discard", "DiscardOldest"]),
    ("TPoolMaxThreads", ["", '""', "1 2"], []),
    ("TPoolQueueTimeout", ["", '""', "1 2"], []),
    ("TPoolRejectPolicy", ["", '""', "Abort Discard"], [])])
def test_bad_value_is_refused_with_what_is_allowed(
        httpd, directive, values, words):
    for value in values:
        line = f"{directive} {value}".strip()
        refused(httpd, inside(line), line, directive, *words)


def test_more_core_threads_than_the_maximum(httpd):
    httpd.configure(inside("TPoolMaxThreads 4", "TPoolCoreThreads 5"))
    result = httpd.check_config()
    assert result.returncode == 1
    for word in "TPoolCoreThreads", "TPoolMaxThreads", str(httpd.config_path):
        assert word in result.stdout


@pytest.mark.parametrize("section", [
    "%s", "<Location /x>\n%s\n</Location>",
    "<VirtualHost *:80>\n%s\n</VirtualHost>", "<If true>\n%s\n</If>"])
def test_unknown_pool_lists_the_known_ones(httpd, section):
    refused(httpd, pool("reports") + section % "TPoolUse reprots",
            "TPoolUse reprots", "reprots", "reports")


@pytest.mark.parametrize("again", ["reports", "REPORTS"])
def test_duplicate_pool(httpd, again):
    refused(httpd, pool("reports") + pool(again), f"<TPool {again}>",
            "reports", "already")


@pytest.mark.parametrize("name", [
    "", " none", " NONE", " a/b", ' "a b"', " a b", " caf\u00e9",
    " " + "n" * 64])
def test_bad_name(httpd, name):
    refused(httpd, f"<TPool{name}>\n</TPool>", f"<TPool{name}>", "name")


@pytest.mark.parametrize("outer", [
    "VirtualHost *:80", "Location /x", "Directory /x", "If true", "TPool q"])
def test_pool_is_defined_only_at_top_level(httpd, outer):
    refused(httpd, f"<{outer}>\n{inside()}\n</{outer.split()[0]}>",
            "<TPool p>", "TPool")


@pytest.mark.parametrize("line", [
    "TPoolMaxThreads 4", "TPoolQueueSize 4", "TPoolQueueTimeout 4",
    "TPoolCoreThreads 1", "TPoolIdleTimeout 4", "TPoolRejectPolicy Abort"])
@pytest.mark.parametrize("section", ["%s", "<Location /x>\n%s\n</Location>"])
def test_setting_outside_a_pool(httpd, section, line):
    refused(httpd, inside() + "\n" + section % line, line, line.split()[0],
            "<TPool")


@pytest.mark.parametrize("line", [
    "TPoolUse p", "Timeout 5", "TPoolMaxThread 4"])
def test_other_directive_inside_a_pool(httpd, line):
    refused(httpd, inside(line), line, line.split()[0])


def test_at_most_1000_pools(httpd):
    config = "".join(f"<TPool p{n}>\n</TPool>\n" for n in range(1000))
    accepted(httpd, config)
    refused(httpd, config + inside(), "<TPool p>", "1000")


def test_server_runs_at_every_limit(serve):
    """A pool's shared memory takes room only as far as it is used."""
    last = "n" * 63
    site = serve(pool(threads=10000, queue=100000, timeout="24h"),
                 *(f"<TPool p{n}>\n</TPool>" for n in range(998)),
                 pool(last), use(last, "/file"))
    assert [site.get(path).status for path in ("/file", "/p/file")] == [
        200, 200]
    site.settle(last, completed=1)
    site.settle(completed=1, max_threads=10000)
    assert len(site.status()["pools"]) == 1000
    assert psutil.Process(site.pid).memory_info().rss < 500 << 20


@pytest.mark.parametrize("text", ["0.2", "0.2S", "200ms", '"200 ms"'])
def test_duration_means_what_it_says(serve, text):
    site = serve(pool(timeout=text))
    site.occupy()
    start = time.monotonic()
    assert site.get("/p/file").status == 503
    assert time.monotonic() - start >= 0.19
