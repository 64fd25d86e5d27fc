"""The files in conf/fleet, with the real Prometheus and HAProxy.

They are used as shipped, but for their addresses and their waiting times.
"""
import json
import re

import pytest

from rig import Client, HAProxy, Httpd, Prometheus, promtool, wait_until
from rig.system import HOST, SOURCE
from sites import CLOSE, pool, statuses, use

FLEET = SOURCE / "conf/fleet"
ACCESS = f'Include "{FLEET}/access.conf"'


def shipped(name, changes):
    text = (FLEET / name).read_text()
    for pattern, replacement in changes.items():
        text, count = re.subn(pattern, replacement, text)
        assert count, f"{name} has no {pattern}"
    return text


def addresses(sites):
    return {rf"127\.0\.0\.1:808{number}\b": f"{HOST}:{site.port}"
            for number, site in enumerate(sites, 1)}


@pytest.fixture
def sites(serve):
    config = pool(queue=1, timeout="200ms", more="TPoolStuckTime 1s")
    return [serve(config, ACCESS) for _ in range(2)]


@pytest.fixture
def prometheus(servers, sites):
    """It has scraped each server before and after one request."""
    running = servers.enter_context(Prometheus({
        "prometheus.yml": shipped("prometheus.yml", {
            **addresses(sites), "_interval: 15s": "_interval: 250ms"}),
        "alerts.yml": shipped("alerts.yml", {r"for: \d+m": "for: 0s"})}))
    wait_until(lambda: running.query("tpool_completed_total") == [0, 0])
    for site in sites:
        assert site.get("/p/file").status == 200
    wait_until(lambda: running.query("sum(tpool_completed_total)") == [2])
    return running


def overflow(site):
    """One request stays at the gate, one times out, and some are rejected."""
    site.occupy()
    assert statuses(site.flood(8)) == [503] * 8


def rules(prometheus):
    return prometheus.api("rules")["groups"][0]["rules"]


def wait_firing(prometheus, *names):
    def firing():
        return {rule["name"] for rule in rules(prometheus)
                if rule["state"] == "firing"}
    wait_until(lambda: firing() == set(names), firing)


def test_promtool_accepts_the_metrics_and_the_shipped_files(serve):
    site = serve(pool(), pool("reports.v2-b_c"))
    site.get("/p/file")
    metrics = site.get("/tpool-status?prometheus").text
    assert 'tpool_completed_total{pool="p"}' in metrics
    result = promtool("check", "metrics", given=metrics)
    assert (result.returncode, result.stdout.strip()) == (0, "")
    result = promtool("check", "config", f"{FLEET}/prometheus.yml")
    assert result.returncode == 0 and "rules found" in result.stdout


def test_each_alert_fires_at_its_trouble_and_not_before(prometheus, sites):
    for _ in range(2):
        last = rules(prometheus)[-1]["lastEvaluation"]
        wait_until(lambda: rules(prometheus)[-1]["lastEvaluation"] != last)
    # On a busy machine a scrape does fail now and then, by its short timeout.
    assert {(rule["health"], rule["state"]) for rule in rules(prometheus)
            if rule["name"] != "TPoolScrapeFailing"} == {("ok", "inactive")}
    wait_firing(prometheus)
    overflow(sites[0])
    flooded = ["TPoolRefusing", "TPoolLongWaits", "TPoolStuck"]
    wait_firing(prometheus, *flooded)
    overflow(sites[1])
    wait_firing(prometheus, *flooded, "TPoolUnavailable")
    sites[0].kill_child(*sites[0].children())
    wait_firing(prometheus, *flooded, "TPoolRequestsLost")
    sites[0].configure(pool() + "<Location /tpool-status>\n"
                       "Require all denied\n</Location>")
    sites[0].graceful()
    wait_firing(prometheus, *(rule["name"] for rule in rules(prometheus)))
    for alert in prometheus.api("alerts")["alerts"]:
        assert re.search(rf"ool p\b|^{HOST}", alert["annotations"]["summary"])


def test_every_query_of_the_dashboard_gives_numbers(prometheus, sites):
    for site in sites:
        overflow(site)
    dashboard = json.loads(shipped("grafana.json", {
        r"\$__rate_interval": "1m", r"\$(job|instance|pool)\b": ".+"}))
    queries = {(panel["title"], target["refId"]): target["expr"]
               for panel in dashboard["panels"] for target in panel["targets"]}
    wait_until(lambda: prometheus.query(queries["Running", "A"]) == [2])
    for query in queries.values():
        # NaN fails the comparison.
        wait_until(lambda: any(value >= 0
                               for value in prometheus.query(query)), query)
    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)",
                                     variable["query"]).groups()
        assert prometheus.api(f"label/{label}/values", **{"match[]": series})


def test_haproxy_leaves_a_full_server_and_comes_back(servers, serve, backend):
    sites = [serve(pool(), pool("reports", queue=0), ACCESS,
                   use("reports", "/reports"),
                   f"ProxyPass /reports/app {backend.url}/") for _ in range(2)]
    for site, name in zip(sites, ["one", "two"]):
        site.write("reports/name", name)
        site.write("name", name)
    haproxy = servers.enter_context(HAProxy(shipped("haproxy.cfg", {
        **addresses(sites), "bind :80": 'bind "${BIND}"',
        "inter 1s(.*)": r"inter 100ms\1\n    timeout check 15s"
    })))

    def get(target):
        with Client(haproxy.port) as client:
            return client.request(target)

    def wait_states(one, two):
        wait_until(lambda: haproxy.states("reports") == dict(one=one, two=two),
                   lambda: haproxy.states("reports"))

    def serving(target="/reports/name"):
        names = set()
        for _ in range(4):
            # Checks that meet one of these requests find the pool full too.
            wait_states(*("DOWN" if site in held else "UP" for site in sites))
            names.add(get(target).text)
            for site in sites:
                site.wait_pool("reports", active=held.count(site))
        return names

    held = []
    assert serving() == {"one", "two"}
    assert get("/tpool-status").status == 403

    held.append(sites[0])
    sites[0].occupy(1, "/reports/app?gate=g")
    assert serving() == {"two"}
    assert serving("/name") == {"one", "two"}
    assert sites[0].pool("reports")["rejected"] == 0

    sites[1].occupy(1, "/reports/app?gate=g")
    wait_states("DOWN", "DOWN")
    assert "retry-after" in get("/reports/name").headers

    held.clear()
    backend.open("g")
    assert serving() == {"one", "two"}


def test_the_manual_lists_every_metric(serve):
    site = serve(pool())
    manual = (SOURCE / "docs/status.md").read_text()
    section = manual.split("\n## Metrics\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\|(.*?)\|(.*?)\|", section, re.MULTILINE)
    keys, families = (set(re.findall(r"`(\w+)", " ".join(column)))
                      for column in zip(*rows))
    status = site.status()
    assert keys == {*status["pools"][0], *status["connections"]}
    assert families == set(re.findall(
        r"# TYPE (\w+)", site.get("/tpool-status?prometheus").text))


@pytest.mark.parametrize("count", [0, 1, 200])
def test_plain_json_has_the_figures_of_the_detailed(servers, count):
    names = [f"{number:063}" for number in range(count)]
    httpd = servers.enter_context(Httpd("".join(
        pool(name, number + 1, number, f"{500 * (number + 1)}ms")
        for number, name in enumerate(names))))
    plain = httpd.status()["pools"]
    assert [(entry["name"], entry["queue_size"], entry["queue_timeout"])
            for entry in plain] == [(name, number, (number + 1) / 2)
                                    for number, name in enumerate(names)]
    detailed = httpd.get("/tpool-status?json&detail").json()["pools"]
    assert all(brief.items() < full.items()
               for brief, full in zip(plain, detailed, strict=True))


@pytest.mark.parametrize("mpm", ["worker", "prefork"])
def test_pool_is_unavailable_while_it_holds_its_share_of_workers(
        serve, backend, mpm):
    site = serve(pool(threads=16), mpm=mpm, threads=8)
    site.occupy(5)
    assert site.get("/tpool-status?health=p", headers=CLOSE).status == 200
    site.occupy()
    assert site.get("/tpool-status?health=p", headers=CLOSE).status == 503
    assert site.get("/p/file").status == 503
    backend.open("g")
    site.hang_up()
    site.wait_pool("p", available=1, rejected_no_share=1)
