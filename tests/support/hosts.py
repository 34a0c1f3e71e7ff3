"""Separate hosts on a private network, made of Linux namespaces. None of it needs root, or outlives us."""

import json
import os
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

PRIVATE_FOLDERS = ("/tmp", "/srv", "/dev/shm")
# Arguments: the host's name, its /etc/hosts, and the folders that must stay in sight, though read-only.
# It then waits as the host's first process: when its input closes, the kernel ends all the others.
_BOOT = f"""
set -e
echo "$1" >/proc/sys/kernel/hostname
findmnt --list --noheadings --options rw --output TARGET | grep -Ev '^/(proc|sys|dev)(/|$)' |
  while read -r target; do mount -o remount,bind,ro "$target" || true; done
declare -A kept
for folder in "${{@:3}}"; do exec {{handle}}<"$folder"; kept[$folder]=$handle; done
for folder in {" ".join(PRIVATE_FOLDERS)}; do mount -t tmpfs private "$folder"; done
for folder in "${{@:3}}"; do
  [ -e "$folder" ] || mount --mkdir --no-canonicalize --rbind "/proc/self/fd/${{kept[$folder]}}" "$folder"
done
echo "$2" >/tmp/hosts
mount --bind -o ro /tmp/hosts /etc/hosts
echo ready
read -r _ || true
"""
_HOST_NAMESPACES = ["--net", "--uts", "--mount"]


def _enter(pid, *namespaces):
    return ["nsenter", f"--target={pid}", "--user", "--preserve-credentials", *namespaces]


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    pid: int

    def command(self, *words):
        processes = f"--pid=/proc/{self.pid}/ns/pid_for_children"
        return [*_enter(self.pid, *_HOST_NAMESPACES, processes), *map(os.fspath, words)]

    def output(self, *words, **options):
        return subprocess.check_output(self.command(*words), text=True, **options)

    def bytes_sent(self):
        return json.loads(self.output("ip", "-j", "-s", "link", "show", "eth0"))[0]["stats64"]["tx"]["bytes"]


@contextmanager
def _held(command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n", f"{command[0]} could not make its namespaces"
        yield process.pid


def _configure(pid, *lines):
    subprocess.run(
        [*_enter(pid, "--net"), "ip", "-batch", "-"], input="\n".join(lines), text=True, check=True
    )


@contextmanager
def network(names, keep):
    """Yield a `Host` for each name. They see this machine's files but can write only to their own."""
    addresses = {name: f"10.77.0.{number}" for number, name in enumerate(names, 1)}
    table = "\n".join(["127.0.0.1 localhost", *(f"{address} {name}" for name, address in addresses.items())])
    with ExitStack() as stack:
        switch = stack.enter_context(
            _held(["unshare", "--map-root-user", "--net", "sh", "-c", "echo ready; cat"])
        )
        _configure(switch, "link add name switch type bridge", "link set dev switch up")
        hosts = {}
        for number, (name, address) in enumerate(addresses.items()):
            boot = [
                "unshare",
                *_HOST_NAMESPACES,
                "--pid",
                "--kill-child",
                "--mount-proc",
                "bash",
                "-c",
                _BOOT,
            ]
            kept = sorted(map(str, keep))  # parents first: mounting a child would make its parent, empty
            pid = stack.enter_context(_held([*_enter(switch), *boot, "boot", name, table, *kept]))
            _configure(
                switch,
                f"link add name port{number} type veth peer name eth0 netns {pid}",
                f"link set dev port{number} master switch up",
            )
            _configure(
                pid, f"address add {address}/24 dev eth0", "link set dev eth0 up", "link set dev lo up"
            )
            hosts[name] = Host(name, address, pid)
        yield hosts
