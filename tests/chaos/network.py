"""Hosts in network namespaces, around a router that can lose or reset their traffic.

No root is needed, and nothing leads outside. The namespaces have no names: each lasts while a `cat`
holds it, and that ends with this process, however it ends.
"""

import os
import re
import subprocess
from collections.abc import Iterable

# Every packet fits in this and is charged this much, which makes tbf a limit on packets.
PACKET_BYTES = 60_000
BURST_PACKETS = 60


def _environment() -> dict[str, str]:
    return {**os.environ, "PATH": os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"}


class _Namespace:
    def __init__(self, *unshare: str) -> None:
        self._holder = subprocess.Popen(
            [*unshare, "sh", "-c", "echo; exec cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._holder.stdout
        if not self._holder.stdout.readline():
            self.close()
            raise RuntimeError("cannot make a network namespace; `unshare -Urn true` must work")
        self.pid = self._holder.pid
        self.enter = ["nsenter", f"--target={self.pid}", "-U", "-n", "--preserve-credentials"]

    def run(self, command: str, script: Iterable[str] = ()) -> str:
        result = subprocess.run(
            [*self.enter, *command.split()],
            input="".join(line + "\n" for line in script),
            env=_environment(),
            capture_output=True,
            text=True,
        )
        if result.returncode != 0:
            raise RuntimeError(
                f"`{command}` failed; has scripts/install-system-packages run?\n{result.stderr}"
            )
        return result.stdout

    def close(self) -> None:
        self._holder.kill()
        self._holder.communicate()


class Network:
    """Hosts are numbered from 0."""

    def __init__(self, hosts: int) -> None:
        self._router = _Namespace("unshare", "-Urn")
        self._hosts: list[_Namespace] = []
        try:
            self._router.run("tee /proc/sys/net/ipv4/ip_forward", ["1"])
            for _ in range(hosts):
                self._add_host()
            self.mend()
        except BaseException:
            self.close()
            raise

    def _add_host(self) -> None:
        index = len(self._hosts)
        host = _Namespace(*self._router.enter, "unshare", "-n")
        self._hosts.append(host)
        gateway, mtu = f"198.18.{index}.1", f"mtu {PACKET_BYTES - 100}"
        self._router.run(
            "ip -batch -",
            [
                f"link add name to{index} {mtu} type veth peer name eth0 {mtu} netns {host.pid}",
                f"address add {gateway}/24 dev to{index}",
                f"link set to{index} up",
            ],
        )
        host.run(
            "ip -batch -",
            [
                f"address add {self.address(index)}/24 dev eth0",
                "link set lo up",
                "link set eth0 up",
                f"route add 198.18.0.0/16 via {gateway}",
            ],
        )

    @staticmethod
    def address(host: int) -> str:
        return f"198.18.{host}.2"

    def enter(self, host: int) -> list[str]:
        """The words that make a command run on a host."""
        return self._hosts[host].enter

    def pace(self, hosts: Iterable[int], packets_per_second: int) -> None:
        """Slows what these hosts receive, so that a tiny job lasts, and leaves the CPU idle."""
        limit = (
            f"rate {packets_per_second * PACKET_BYTES}bps mpu {PACKET_BYTES} "
            f"burst {BURST_PACKETS * PACKET_BYTES} limit {1 << 24}"
        )
        self._router.run(
            "tc -batch -", [f"qdisc replace dev to{host} root tbf {limit}" for host in hosts]
        )

    def limit(self, bits_per_second: int) -> None:
        """Slows what each host receives to a link's speed."""
        limit = f"rate {bits_per_second}bit burst {4 * PACKET_BYTES} latency 20ms"
        self._router.run(
            "tc -batch -",
            [f"qdisc replace dev to{host} root tbf {limit}" for host in range(len(self._hosts))],
        )

    def cut(self, side: Iterable[int], other: Iterable[int]) -> None:
        """Drops all packets between two sets of hosts."""
        self._filter(f"{self._between(side, other)} counter drop")

    def reset(self, host: int, other: int) -> None:
        """Resets the connections that two hosts have now, each when it is next used."""
        ports = "tcp sport . tcp dport"
        self._filter(
            f"tcp flags & syn == syn add @newer {{ {ports} }} accept",
            f"{self._between([host], [other])} {ports} != @newer counter reject with tcp reset",
        )

    def mend(self) -> None:
        self._filter()

    def packets_hit(self) -> int:
        """By the fault that is in force."""
        rules = self._router.run("nft list table ip faults")
        return sum(map(int, re.findall(r"counter packets (\d+)", rules)))

    def _between(self, side: Iterable[int], other: Iterable[int]) -> str:
        others = list(other)
        pairs = [(self.address(a), self.address(b)) for a in side for b in others]
        return "ip saddr . ip daddr {" + ", ".join(f"{a} . {b}, {b} . {a}" for a, b in pairs) + "}"

    def _filter(self, *rules: str) -> None:
        script = [
            "add table ip faults",
            "add chain ip faults passing { type filter hook forward priority 0; }",
            "flush chain ip faults passing",
            "add set ip faults newer { type inet_service . inet_service; flags dynamic; }",
            "flush set ip faults newer",
            *(f"add rule ip faults passing {rule}" for rule in rules),
        ]
        self._router.run("nft -f -", script)

    def close(self) -> None:
        for namespace in [*self._hosts, self._router]:
            namespace.close()
