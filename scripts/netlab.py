"""Hosts and networks for tests and benchmarks, made of Linux namespaces.

All of it lives inside one new user and network namespace, so nothing touches the machine's own
interfaces, no root is needed, and nothing outlasts the processes that hold it.
"""

import contextlib
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_TOOL_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"
_HOLD = ["sh", "-c", "echo; exec cat"]  # says that it is ready, and ends when its input does


class Host:
    def __init__(self, lab: "Lab", name: str, holder: "subprocess.Popen[str]") -> None:
        self.name = name
        self.addresses: list[str] = []
        self.pid = holder.pid
        # Each host has a runtime directory of its own. The key is as in a shared home.
        self.variables = {
            "PLOTCAST_DIR": str(lab.directory / name),
            "PLOTCAST_SHM_DIR": str(lab.directory),
            "PLOTCAST_KEY": str(lab.directory / "key"),
        }
        self._lab = lab

    def command(self, command: Sequence[Any], **variables: str) -> list[str]:
        settings = [f"{name}={value}" for name, value in (self.variables | variables).items()]
        enter = ["nsenter", "-t", str(self.pid), "-U", "-n", "-u", "--preserve-credentials"]
        return [*enter, "env", f"PATH={_TOOL_PATH}", *settings, *map(str, command)]

    def start(self, command: Sequence[Any], **variables: str) -> "subprocess.Popen[str]":
        return self._lab.start(self.command(command, **variables))

    def shell(self, script: str) -> str:
        return subprocess.check_output(self.command(["sh", "-ec", script]), text=True, timeout=30)

    def lose(self, percent: int) -> None:
        """Drop this share of the packets that arrive. 0 heals, and 100 partitions."""
        chance = f"numgen random mod 100 < {percent}" if percent < 100 else ""
        chain = f"type filter hook prerouting priority -300; iifname != lo {chance} counter drop;"
        self.shell("nft flush ruleset")
        if percent:
            self.shell(f"nft 'table ip lab {{ chain loss {{ {chain} }}; }}'")

    def drop_unicast(self) -> None:
        """Until the next `lose`."""
        rule = "iifname != lo ip daddr != 224.0.0.0/4 drop;"
        chain = f"type filter hook prerouting priority -301; {rule}"
        self.shell(f"nft 'table ip unicast {{ chain refuse {{ {chain} }}; }}'")

    def packets_lost(self) -> int:
        return int(self.shell("nft list ruleset").split("packets ")[1].split()[0])

    def bytes_sent(self) -> int:
        lines = Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()
        return sum(int(line.split()[9]) for line in lines if line.strip().startswith("eth"))


class Lab(contextlib.ExitStack):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.directory = directory
        self._networks: dict[int, int] = {}  # how many hosts each has
        self._switch = self._hold("switch", ["unshare", "-Urnu"])

    def start(
        self, command: Sequence[str], stderr: Any = subprocess.PIPE
    ) -> "subprocess.Popen[str]":
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=stderr, text=True)
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def host(self, name: str, networks: Sequence[int] = (0,)) -> Host:
        """A host whose eth0, eth1 and so on are on the given networks, 10.77.<network>.0/24."""
        host = self._hold(name, self._switch.command(["unshare", "-nu"]))
        host.shell(f"hostname {name}; ip link set lo up")
        for number, network in enumerate(networks):
            if network not in self._networks:
                self._switch.shell(f"ip link add net{network} up type bridge mcast_snooping 0")
            self._networks[network] = self._networks.get(network, 0) + 1
            port = f"port{network}-{self._networks[network]}"
            host.addresses.append(f"10.77.{network}.{self._networks[network]}")
            self._switch.shell(
                f"ip link add {port} up master net{network} type veth "
                f"peer name eth{number} netns {host.pid}"
            )
            host.shell(
                f"ip address add {host.addresses[-1]}/24 dev eth{number}; "
                # One segment per packet, so that loss hits TCP as it would on a wire.
                f"ip link set eth{number} up gso_max_segs 1"
            )
        return host

    def _hold(self, name: str, unshare: list[str]) -> Host:
        holder = self.start([*unshare, *_HOLD])
        if not holder.stdout.readline():
            raise OSError(f"cannot make a namespace: {holder.stderr.read().strip()}")
        return Host(self, name, holder)
