"""A real Prometheus, on the shipped config, scrapes the daemon and a real node_exporter."""

import json
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack
from urllib.parse import urlencode

import yaml

from tests.rigs import needs
from tests.rigs.processes import daemon, eventually, fetch, free_port, running
from tests.system.narrow_vif import DAEMON_CONFIG, NarrowVif
from tests.web.rig import MUTUAL_TLS, Site, serving, users

GUEST = '<script>"web\\1'
DASHBOARD = json.loads((needs.ROOT / "etc/grafana/countermon.json").read_text())
VARIABLES = {"$instance": ".*", "$guest": ".*", "$__rate_interval": "1m", "$__range": "1h"}
LO_BYTES = 4242


class Prometheus:
    def __init__(self, stack, folder, daemon_port, node_port, extra_job):
        shutil.copytree(needs.ROOT / "etc/prometheus", folder)
        config = yaml.safe_load((folder / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        ours, node = config["scrape_configs"]
        ours["static_configs"] = [{"targets": [f"127.0.0.1:{daemon_port}"]}]
        config["scrape_configs"].append(extra_job)
        # Under its second name, node_exporter stands for a host that has no countermon.
        node["static_configs"] = [{"targets": [f"127.0.0.1:{node_port}", f"localhost:{node_port}"]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        address = f"127.0.0.1:{free_port()}"
        self.api = f"http://{address}/api/v1"
        command = [needs.program("prometheus"), f"--web.listen-address={address}"]
        command += ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"]
        stack.enter_context(running(command, cwd=folder))

    def ask(self, path, **parameters):
        return json.loads(fetch(f"{self.api}/{path}?{urlencode(parameters)}"))["data"]

    def query(self, expression):
        found = self.ask("query", query=filled(expression, {}))["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def values(self, expression):
        return [value for _, value in self.query(expression)]


def filled(expression, variables):
    for variable, value in (VARIABLES | variables).items():
        expression = expression.replace(variable, value)
    return expression


def query_of(title):
    (panel,) = (panel for panel in DASHBOARD["panels"] if panel["title"] == title)
    return panel["targets"][0]["expr"]


def show_to_node_exporter(folder, vif):
    (folder / "net").mkdir(parents=True, exist_ok=True)
    rows = [
        f"{n}: {count}{' 0' * 15}\n" for n, count in (("lo", LO_BYTES), (vif.device, vif.raw_bytes))
    ]
    (folder / "dev").write_text("Inter-|\n face |\n" + "".join(rows))
    (folder / "dev").replace(folder / "net/dev")


def guarded_job(stack, site):
    """Scrapes a server that wants TLS, a client certificate and a login."""
    site.issue("client")
    server = stack.enter_context(serving(web_config_file=site.config(MUTUAL_TLS + users(a="pw"))))
    files = {"ca_file": "ca.crt", "cert_file": "client.crt", "key_file": "client.key"}
    return {
        "job_name": "guarded",
        "scheme": "https",
        "tls_config": {key: str(site.folder / name) for key, name in files.items()},
        "basic_auth": {"username": "a", "password": "pw"},
        "static_configs": [{"targets": [f"127.0.0.1:{server.address[1]}"]}],
    }


def test_the_dashboard_the_rules_and_old_graphs_work_on_a_real_prometheus(tmp_path):
    vif = NarrowVif(tmp_path / "sys")
    vif.tree.set("vif2.0", ifindex=70_002)
    guests = {"guests": {"static": [{"device": vif.device, "name": GUEST}]}}
    guests["plans_file"] = "plans.csv"
    (tmp_path / "plans.csv").write_text("guest,quota\n*,28GB\n")
    (tmp_path / "daemon.yml").write_text(DAEMON_CONFIG + yaml.safe_dump(guests))
    show_to_node_exporter(tmp_path / "proc", vif)
    node_port = free_port()
    node_exporter = [
        needs.program("prometheus-node-exporter"),
        f"--web.listen-address=127.0.0.1:{node_port}",
        f"--path.procfs={tmp_path}/proc",
        "--collector.disable-defaults",
        "--collector.netdev",
        "--no-collector.netdev.netlink",
        "--collector.netdev.device-exclude=^$",
    ]
    flags = [f"--config.file={tmp_path}/daemon.yml", f"--path.sysfs={vif.tree.root}"]
    with ExitStack() as stack:
        stack.enter_context(running(node_exporter, stderr=subprocess.DEVNULL))
        ours = stack.enter_context(daemon(*flags))
        guarded = guarded_job(stack, Site(tmp_path / "site"))
        prometheus = Prometheus(stack, tmp_path / "prometheus", ours.port, node_port, guarded)
        vif.carry(ours, 14)
        eventually(lambda: prometheus.values("countermon_guest_sent_bytes_total"), 60)
        vif.carry(ours, 6)
        show_to_node_exporter(tmp_path / "proc", vif)

        def old_graph():
            return sorted(
                (labels["job"], labels["instance"], labels["device"], len(labels), value)
                for labels, value in prometheus.query("node_network_receive_bytes_total")
            )

        on_this_host = [
            ("node", f"127.0.0.1:{node_port}", "lo", 4, LO_BYTES),
            ("node", f"127.0.0.1:{node_port}", vif.device, 4, vif.true_bytes),
        ]
        on_the_other = [
            ("node", f"localhost:{node_port}", "lo", 4, LO_BYTES),
            ("node", f"localhost:{node_port}", vif.device, 4, vif.raw_bytes),
        ]
        assert vif.raw_bytes != vif.true_bytes
        eventually(lambda: old_graph() == on_this_host + on_the_other)
        assert prometheus.values("node_network_transmit_bytes_total") == [0] * 4

        eventually(lambda: sum(prometheus.values("rate(countermon_guest_sent_bytes_total[1m])")))
        ours.process.send_signal(signal.SIGHUP)  # or usage is added up only in five minutes
        eventually(lambda: prometheus.values(query_of("Quota used")) == [14 / 28])
        check_dashboard(prometheus)
        check_rules(prometheus)
        eventually(lambda: prometheus.values('count(some_total{job="guarded"})') == [500])

        ours.process.terminate()
        eventually(lambda: old_graph() == on_the_other)


def check_dashboard(prometheus):
    shown = {}
    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            shown[panel["title"]] = found = prometheus.query(target["expr"])
            assert found, panel["title"]
            labels = {label for series, _ in found for label in series}
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= labels
    ((labels, _),) = shown["Hosts' verdicts"]
    assert (labels["target"], labels["verdict"]) == ("local", "affected")
    of_the_guest = ("Traffic sent by each guest", "Top guests by bytes sent", "Top guests now")
    for title in (*of_the_guest, "Quota used"):
        ((labels, value),) = shown[title]
        assert labels["name"] == GUEST
        assert value > 0
    assert shown["Top guests by bytes received"][0][1] == 0
    counts = [shown[title][0][1] for title in ("Guests", "Sources down", "Narrow counters")]
    assert counts == [1, 0, 2]
    widths = {row["device"]: row["bits"] for row, _ in shown["Widths and safe intervals"]}
    assert widths == {"vif1.0": "32", "vif2.0": "32"}  # the idle one by its driver
    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert prometheus.query(selector)[0][0][label]


def test_the_dashboard_adds_up_a_fleet(tmp_path):
    """web1 has moved from xen1 to xen2, with half of its quota used on each."""
    web1, db1 = 'guest="6f1c", name="web1"', 'guest="db1", name="db1"'
    series = {
        f'guest_cycle_billed_bytes{{instance="xen1", {web1}}}': "500x5",
        f'guest_cycle_billed_bytes{{instance="xen2", {web1}}}': "500x5",
        f'guest_cycle_billed_bytes{{instance="xen1", {db1}}}': "100x5",
        f'guest_quota_bytes{{instance="xen1", {web1}}}': "1000x5",
        f'guest_quota_bytes{{instance="xen2", {web1}}}': "1000x5",
        f'guest_quota_bytes{{instance="xen1", {db1}}}': "400x5",
        f'guest_info{{instance="xen1", {web1}}}': "1x5",
        f'guest_info{{instance="xen2", {web1}}}': "1x5",
    }
    for nic, host, sent, received in ((0, "xen1", 0, 0), (0, "xen2", 600, 60), (1, "xen2", 120, 0)):
        labels = f'{{instance="{host}", guest="6f1c", nic="{nic}"}}'
        series[f"guest_sent_bytes_total{labels}"] = f"1000+{sent}x5"
        series[f"guest_received_bytes_total{labels}"] = f"1000+{received}x5"
    for host, present in (("xen1", "affected"), ("xen2", "healthy")):
        for verdict in ("affected", "suspect", "healthy", "unknown"):
            labels = f'{{instance="{host}", verdict="{verdict}"}}'
            series[f"host_verdict{labels}"] = f"{int(verdict == present)}x5"
    expected = [
        ("Quota used", ".*", {web1: 1, db1: 0.25}),
        ("Quota used", "xen2", {web1: 1}),
        ("Top guests now", ".*", {web1: 104}),  # 780 bytes a minute
        (
            "Hosts' verdicts",
            ".*",
            {'instance="xen1", verdict="affected"': 3, 'instance="xen2", verdict="healthy"': 0},
        ),
    ]
    cases = [
        {
            "expr": filled(query_of(title), {"$instance": instance, "$__rate_interval": "4m"}),
            "eval_time": "5m",
            "exp_samples": [{"labels": f"{{{key}}}", "value": n} for key, n in samples.items()],
        }
        for title, instance, samples in expected
    ]
    inputs = [{"series": f"countermon_{name}", "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": cases}
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"tests": [test]}))
    subprocess.run([needs.program("promtool"), "test", "rules", tmp_path / "test.yml"], check=True)


def test_no_panels_overlap():
    cells = [
        (x, y)
        for box in (panel["gridPos"] for panel in DASHBOARD["panels"])
        for x in range(box["x"], box["x"] + box["w"])
        for y in range(box["y"], box["y"] + box["h"])
    ]
    assert len(cells) == len(set(cells))


def check_rules(prometheus):
    rules = [rule for group in prometheus.ask("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    for rule in rules:
        if rule["type"] == "recording":
            eventually(lambda rule=rule: prometheus.query(rule["name"]))
    # Only a guest that has reconnected has that series.
    named = set(re.findall(r"(?<![:\w])countermon_\w+", " ".join(rule["query"] for rule in rules)))
    scraped = set(prometheus.ask("label/__name__/values"))
    assert named - scraped <= {"countermon_host", "countermon_guest_reconnecting"}
    alert = 'ALERTS{alertname="CountermonUnsafeForFiveMinutePoller"}'
    assert eventually(lambda: prometheus.query(alert))[0][0]["name"] == GUEST
