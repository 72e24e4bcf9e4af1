import shutil
import subprocess

import pytest

from tests.brokers import MOSQUITTO, Broker, free_port, wait_for
from tests.tools import needs
from trimtab.drivers.mqtt.broker import BrokerSettings
from trimtab.drivers.mqtt.connection import Connection, Will


@pytest.fixture
def connect(stack):
    def opened(broker, subscriptions=None, will=None, **keys):
        connection = Connection(BrokerSettings(host=broker.host, port=broker.port, **keys), will=will)
        for topic, handler in (subscriptions or {}).items():
            connection.subscribe(topic, handler)
        stack.callback(connection.close)
        connection.open()
        return connection

    return opened


def problem(connection, words):
    return wait_for(lambda: words in (connection.problem or ""))


@pytest.mark.parametrize("mosquitto", [MOSQUITTO, None], ids=["installed", "amqtt"])
def test_closing_delivers_the_last_messages_and_the_will(tmp_path, stack, connect, mosquitto):
    broker, heard = stack.enter_context(Broker(tmp_path, mosquitto=mosquitto)), []
    listener = connect(broker, {"a/#": heard.append})
    speaker = connect(broker, will=Will("a/will", "offline"))
    wait_for(lambda: listener.up and speaker.up)
    speaker.publish("a/last", "safe")
    speaker.close()
    wait_for(lambda: [message.payload for message in heard] == [b"safe", b"offline"])


def test_a_callback_that_raises_does_not_end_the_connection(broker, connect):
    heard = []
    connection = connect(broker, {"bad": lambda message: 1 / 0, "good": heard.append})
    assert connection.wait_until_up(60)
    connection.publish("bad", "")
    connection.publish("good", "")
    wait_for(lambda: heard)


def test_two_clients_with_one_id_are_diagnosed(broker, connect):
    needs(MOSQUITTO, "mosquitto")  # amqtt lets both stay
    twins = [connect(broker, client_id="twin") for _ in range(2)]
    wait_for(lambda: any("another client using the id 'twin'" in (twin.problem or "") for twin in twins))


def test_no_broker_is_named(broker, connect):
    broker.port = free_port()
    connection = connect(broker)
    assert problem(connection, f"cannot reach the broker at 127.0.0.1:{broker.port}")
    assert not connection.publish("a", "b")


def test_passwords(tmp_path, stack, connect, monkeypatch):
    needs(MOSQUITTO and shutil.which("mosquitto_passwd"), "mosquitto")
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "users", "ann", "pass wörd"], check=True)
    broker = stack.enter_context(Broker(tmp_path, f"password_file {tmp_path / 'users'}"))
    (tmp_path / "secret").write_bytes("\ufeffpass wörd\r\n".encode())
    monkeypatch.setenv("RIGHT", "pass wörd")
    monkeypatch.setenv("WRONG", "other")
    assert connect(broker, username="ann", password_env="RIGHT").wait_until_up(60)
    assert connect(broker, username="ann", password_file=tmp_path / "secret").wait_until_up(60)
    assert problem(connect(broker, username="ann", password_env="WRONG"), "refused the login")
    assert problem(connect(broker, username="ann", password_env="NO_SUCH"), "NO_SUCH is not set")
    assert problem(connect(broker, username="ann", password_file=tmp_path / "none"), "cannot read")


def test_tls_with_a_client_certificate(tmp_path, stack, connect):
    needs(MOSQUITTO and shutil.which("openssl"), "mosquitto and openssl")
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    config = f"cafile {certificate}\ncertfile {certificate}\nkeyfile {key}\nrequire_certificate true"
    broker = stack.enter_context(Broker(tmp_path, f"{config}\nallow_anonymous true"))
    assert connect(broker, ca_file=certificate, cert_file=certificate, key_file=key).wait_until_up(60)
    assert problem(connect(broker, tls=True), "cannot trust")
    assert problem(connect(broker, ca_file=key), "cannot load")
    assert problem(connect(broker), "whether it needs TLS")
