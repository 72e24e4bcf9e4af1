"""A real MQTT broker in a process of its own."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time

HOST = "127.0.0.1"
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


def wait_for(condition, timeout=60.0):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Broker:
    """Mosquitto where it is installed, otherwise amqtt. `config` takes the place of Mosquitto's open door."""

    host = HOST

    def __init__(self, folder, config="allow_anonymous true", mosquitto=MOSQUITTO):
        self.port = free_port()
        self._process = None
        file = folder / "broker.conf"
        if mosquitto:
            # Started by root, Mosquitto would switch to a user who cannot read the test's files.
            file.write_text(f"user root\nset_tcp_nodelay true\nlistener {self.port} {HOST}\n{config}\n")
            self._command = [mosquitto, "-c", file]
        else:
            listeners = {"default": {"type": "tcp", "bind": f"{HOST}:{self.port}"}}
            plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
            file.write_text(json.dumps({"listeners": listeners, "plugins": plugins}))
            self._command = [sys.executable, "-m", "amqtt.scripts.broker_script", "-c", file]

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for(lambda: self._process.poll() is not None or is_listening(self.port))
        assert self._process.poll() is None, "the broker did not start"

    def stop(self):
        """As in a crash: no wills go out, and retained messages are lost."""
        self._process.kill()
        self._process.wait()

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
