import re
import shutil
import subprocess
from pathlib import Path

from tests.brokers import MOSQUITTO, Broker, wait_for
from tests.site.rooms import NAMES
from tests.tools import needs
from trimtab.drivers.mqtt.broker import BrokerSettings
from trimtab.drivers.mqtt.connection import Connection

PAGE = (Path(__file__).parents[2] / "docs/agents.md").read_text("utf-8")
FILES = {"ca_file": "../ca.pem", "cert_file": "machine.pem", "key_file": "machine.key"}


def documented(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def certify(folder, name, stem, *extra):
    request = f"openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN={name}"
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE" * (stem != "ca")
    words = f"{request} {signed} -keyout {stem}.key -out {stem}.pem".split()
    subprocess.run([*words, *extra], cwd=folder, check=True, capture_output=True)


def test_a_site_runs_under_the_documented_tls_and_access_list(build, tmp_path):
    needs(MOSQUITTO and shutil.which("openssl"), "mosquitto and openssl")
    certify(tmp_path, "hall-ca", "ca")
    certify(tmp_path, "broker", "broker", "-addext", "subjectAltName=IP:127.0.0.1")
    (tmp_path / "acl").write_text(documented("acl"))
    config = documented("conf").replace("/etc/mosquitto", str(tmp_path)).partition("nodelay true\n")[2]
    secured = Broker(tmp_path, config)
    site = build(port=secured.port, broker="\n".join(f'{key} = "{file}"' for key, file in FILES.items()))
    site.enter_context(secured)
    for name in *NAMES, "coordinator":
        (tmp_path / name).mkdir()
        shutil.copy(site.rig, tmp_path / name)
        certify(tmp_path, name, f"{name}/machine")

    def connect(name):
        heard, files = [], {key: tmp_path / name / file for key, file in FILES.items()}
        connection = Connection(BrokerSettings(host=secured.host, port=secured.port, **files))
        connection.subscribe("trimtab/#", heard.append)
        site.callback(connection.close)
        connection.open()
        assert connection.wait_until_up(60)
        return connection, heard

    (as_a, a_heard), (_, all_heard) = connect("a"), connect("coordinator")
    for topic in "command", "site/orders/b", "site/reports/b", "site/reports/a":
        as_a.publish(f"trimtab/hall/{topic}", "from a")
    assert [message.topic for message in wait_for(lambda: all_heard)] == ["trimtab/hall/site/reports/a"]

    for name in NAMES:
        site.agent(name, rig=tmp_path / name / "hall.toml")
    assert site.coordinator(5, rig=tmp_path / "coordinator/hall.toml").finish()["trials"] == 5
    assert {message.topic for message in a_heard} == {"trimtab/hall/site/orders/a"}
