"""A real Prometheus, on the shipped config, scrapes the daemon and a real node_exporter."""

import json
import re
import shutil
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
        for variable, value in VARIABLES.items():
            expression = expression.replace(variable, value)
        found = self.ask("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def values(self, expression):
        return [value for _, value in self.query(expression)]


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
    for title in ("Traffic sent by each guest", "Top guests by bytes sent"):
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
