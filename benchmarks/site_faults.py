"""A site on a failing network, beside the same site on a sound one: `python -m benchmarks.site_faults`.

Needs root, iproute2 and nftables. It makes a network namespace for the brokers and one for each machine,
and removes them. The faults strike the site's broker; each agent keeps its wire to its own devices.
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.brokers import Broker, wait_for
from tests.site.rooms import NAMES, START, Rooms, Site, cost, rig_text

HUB = "10.77.0.1"
SITE_PORT, DEVICE_PORT = 1883, 1884
MACHINES = (*NAMES, "run")
BUDGET, TRIALS, PATIENCE = 150, 100, 900


def shell(command: str) -> None:
    subprocess.run(command.split(), check=True)


def address(machine: str) -> str:
    return f"10.77.0.{MACHINES.index(machine) + 2}"


def build_network(prefix: str, stack: ExitStack) -> None:
    for name in "hub", *MACHINES:
        shell(f"ip netns add {prefix}{name}")
        stack.callback(shell, f"ip netns delete {prefix}{name}")
        shell(f"ip -n {prefix}{name} link set lo up")
    hub = f"ip -n {prefix}hub"
    shell(f"{hub} link add name lan up type bridge")
    shell(f"{hub} address add {HUB}/24 dev lan")
    for name in MACHINES:
        shell(f"{hub} link add name to-{name} up master lan type veth peer name wire netns {prefix}{name}")
        shell(f"ip -n {prefix}{name} address add {address(name)}/24 dev wire")
        shell(f"ip -n {prefix}{name} link set wire up")


def drop(cut_off: str | None = None) -> None:
    """A tenth of the site's packets each way, and all those of one machine."""
    rules = "add table ip faults\nflush table ip faults\n"
    for hook, port, peer in ("input", "dport", "saddr"), ("postrouting", "sport", "daddr"):
        rules += f"add chain ip faults {hook} {{ type filter hook {hook} priority 0; }}\n"
        rule = f"add rule ip faults {hook} tcp {port} {SITE_PORT}"
        rules += f"{rule} numgen random mod 10 0 counter drop\n"
        if cut_off:
            rules += f"{rule} ip {peer} {address(cut_off)} drop\n"
    subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)


def tune(prefix: str, faults: bool) -> float:
    with ExitStack() as stack:
        folder, brokers = Path(stack.enter_context(TemporaryDirectory())), []
        for port in SITE_PORT, DEVICE_PORT:
            (folder / str(port)).mkdir()
            config = f"allow_anonymous true\nlistener {port} {HUB}"
            brokers.append(stack.enter_context(Broker(folder / str(port), config)))
        rooms = stack.enter_context(Rooms(HUB, DEVICE_PORT, noise=0.02))
        text = rig_text(
            host=HUB, port=SITE_PORT, device_host=HUB, device_port=DEVICE_PORT, broker='keepalive = "3s"',
            lease="6s", limits=f'["sum(valves) <= {BUDGET}"]',
        )  # fmt: skip
        site = stack.enter_context(Site(folder, text))
        if faults:
            drop()
        for name in NAMES:
            site.spawn("agent", name, prefix=["ip", "netns", "exec", prefix + name])
        run = site.spawn("run", "--trials", TRIALS, "--json", prefix=["ip", "netns", "exec", f"{prefix}run"])
        if faults:
            site.wait_for_trials(20, PATIENCE)
            drop(cut_off="b")
            wait_for(lambda: rooms.valves[1] == 0, PATIENCE)
            site.wait_for_trials(site.count() + 10, PATIENCE)
            drop()
            site.wait_for_trials(55, PATIENCE)
            brokers[0].restart()
        if run.wait(PATIENCE):
            sys.exit((folder / "log").read_text()[-3000:])
        result = json.load(run.stdout)
        print(
            f"{'with faults' if faults else 'no faults':12} {result['trials']} trials, "
            f"cost {cost([START] * 3):.2f} to {cost(rooms.valves):.3f}, "
            f"{rooms.unsafe_writes(budget=BUDGET)} unsafe writes of {len(rooms.history) - 1}",
            flush=True,
        )
        return cost(rooms.valves)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    if prefix := parser.parse_args().inside:
        sound, failing = tune(prefix, faults=False), tune(prefix, faults=True)
        print(f"final cost with faults: {failing / sound:.2f}x that without")
        return
    prefix = f"trimtab-{os.getpid()}-"
    with ExitStack() as stack:
        build_network(prefix, stack)
        inside = [sys.executable, "-m", "benchmarks.site_faults", "--inside", prefix]
        subprocess.run(["ip", "netns", "exec", f"{prefix}hub", *inside], check=True)


if __name__ == "__main__":
    main()
