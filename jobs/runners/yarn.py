"""YARN's ResourceManager, asked without a JVM, which would take seconds to start and minutes to give up."""

import getpass
import ipaddress
import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

from howdah.lib.cpu import usable_cores
from howdah.lib.errors import ClusterError, CredentialsError, HowdahError
from howdah.lib.hadoop_conf import site_properties
from howdah.lib.security.tickets import current_ticket, is_secured
from howdah.lib.storage import Location

if TYPE_CHECKING:
    from howdah.lib.security.session import HadoopSession

SECONDS_TO_ANSWER = 5
SECONDS_FOR_YARN_COMMAND = 60
SECONDS_FOR_CONTAINERS_TO_DIE = 0.6
FEWEST_DEFAULT_TASKS, MOST_DEFAULT_TASKS = 2, 16
_PREFIX = "yarn.resourcemanager"


class ResourceManager:
    """One ResourceManager, or a highly available set of them."""

    def __init__(self, site: Mapping[str, str]) -> None:
        self.site = site

    @classmethod
    def configured(cls) -> Self:
        site = site_properties()
        if not any(name.startswith(("yarn.", "mapreduce.")) for name in site):
            raise HowdahError(
                "No Hadoop cluster is configured here; set HADOOP_CONF_DIR to the folder with its "
                "yarn-site.xml, start one with `howdah cluster up`, or use -r local."
            )
        return cls(site)

    @property
    def is_secured(self) -> bool:
        return is_secured(self.site)

    def is_on_loopback(self) -> bool:
        try:
            found = [socket.getaddrinfo(host, port) for host, port in self._addresses("address", 8032)]
        except OSError:
            return False
        addresses = [ipaddress.ip_address(each[4][0]) for answers in found for each in answers]
        return all(address.is_loopback or address.is_unspecified for address in addresses)

    def require_up(self) -> None:
        addresses = self._addresses("address", 8032)
        for address in addresses:
            with suppress(OSError), socket.create_connection(address, SECONDS_TO_ANSWER):
                return
        places = " or ".join(f"{host}:{port}" for host, port in addresses)
        raise ClusterError(f"YARN's ResourceManager does not answer at {places}; start it, or use -r local.")

    def metrics(self) -> dict[str, Any]:
        return self._ask("metrics")["clusterMetrics"]

    def total_of(self, resource: str) -> int | None:
        """Over all nodes. None if the ResourceManager does not say, as before Hadoop 3.3."""
        try:
            totals = self.metrics()["totalClusterResourcesAcrossPartition"]
        except (OSError, KeyError):
            return None
        kinds = totals["resourceInformations"]["resourceInformation"]
        return sum(each["value"] for each in kinds if each["name"] == resource)

    def application(self, application_id: str) -> dict[str, Any]:
        return self._ask(f"apps/{application_id}")["app"]

    def fair_task_count(self, threads: int) -> int:
        """Enough tasks for half of the cluster's cores, within bounds: other people use it too."""
        try:
            metrics = self.metrics()
        except OSError:
            return FEWEST_DEFAULT_TASKS
        tasks = metrics["totalVirtualCores"] // 2 // threads
        if self.is_on_loopback():  # a NodeManager offers what it is told to, not what the machine has
            return max(1, min(tasks, usable_cores() // threads))
        return max(FEWEST_DEFAULT_TASKS, min(tasks, MOST_DEFAULT_TASKS))

    def kill(self, application_id: str) -> None:
        """End the application, if it is there, and remove the files that Hadoop would leave behind."""
        if not re.fullmatch(r"application_\d+_\d+", application_id):
            raise HowdahError(f"{application_id!r} is not the name of a YARN application.")
        self.require_up()
        if self._kill_if_running(application_id):
            # Containers live until their node next reports, and could make again what we then delete.
            heartbeat_ms = int(self.site.get(f"{_PREFIX}.nodemanagers.heartbeat-interval-ms", 1000))
            time.sleep(heartbeat_ms / 1000 + SECONDS_FOR_CONTAINERS_TO_DIE)
        staging = self.site.get("yarn.app.mapreduce.am.staging-dir", "/tmp/hadoop-yarn/staging")
        job_id = application_id.replace("application", "job")
        with suppress(OSError, HowdahError):
            (self.on_default_store(staging) / hadoop_user() / ".staging" / job_id).delete()

    def on_default_store(self, path: str) -> Location:
        """Where Hadoop takes `path` to be: a relative one is in the user's home on the default HDFS."""
        if "://" in path:
            return Location.parse(path)
        default = self.site.get("fs.defaultFS", "file:///")
        if not default.startswith("hdfs://"):
            raise HowdahError(f"Hadoop's fs.defaultFS is {default}, but jobs need HDFS; check core-site.xml.")
        return Location.parse(f"{default.rstrip('/')}/user/{hadoop_user()}") / path

    def _kill_if_running(self, application_id: str) -> bool:
        try:
            earlier = self._ask(f"apps/{application_id}/state")["state"]
            if earlier in ("FINISHED", "FAILED", "KILLED"):
                return False
            self._ask(f"apps/{application_id}/state", {"state": "KILLED"})
        except FileNotFoundError:
            return False
        except OSError:  # the web port is closed to us, or the kerberos extra is missing
            _kill_with_command(application_id)
        return True

    def _addresses(self, name: str, default_port: int) -> list[tuple[str, int]]:
        suffixes = [""]
        if self.site.get(f"{_PREFIX}.ha.enabled", "").lower() == "true":
            suffixes = [f".{each.strip()}" for each in self.site.get(f"{_PREFIX}.ha.rm-ids", "").split(",")]
        places = [
            self.site.get(f"{_PREFIX}.{name}{suffix}")
            or self.site.get(f"{_PREFIX}.hostname{suffix}")
            or self.site.get(f"{_PREFIX}.address{suffix}", "0.0.0.0").partition(":")[0]
            for suffix in suffixes
        ]
        parts = [urlsplit(f"//{place}") for place in places]
        return [(each.hostname or "", each.port or default_port) for each in parts]

    def _ask(self, path: str, change: dict[str, str] | None = None) -> Any:
        """Call the REST API of the first ResourceManager that will answer. Failure is an `OSError`."""
        if self.site.get("yarn.http.policy") == "HTTPS_ONLY":
            scheme, addresses = "https", self._addresses("webapp.https.address", 8090)
        else:
            scheme, addresses = "http", self._addresses("webapp.address", 8088)
        failure = OSError()
        for host, port in addresses:
            url = f"{scheme}://{host}:{port}/ws/v1/cluster/{path}"
            try:
                answer = self._session.request(
                    "PUT" if change else "GET", url, json=change, timeout=SECONDS_TO_ANSWER
                )
                if answer.status_code == HTTPStatus.NOT_FOUND:
                    raise FileNotFoundError(url)
                answer.raise_for_status()
                return answer.json()
            except FileNotFoundError:
                raise
            except (OSError, CredentialsError) as error:
                failure = OSError(error)
        raise failure

    @cached_property
    def _session(self) -> "HadoopSession":
        from howdah.lib.security.session import HadoopSession

        session = HadoopSession(hadoop_user())
        session.trust_env = False  # a proxy would lead out of the cluster
        session.headers["Accept"] = "application/json"
        return session


def hadoop_user() -> str:
    ticket = current_ticket() if is_secured(site_properties()) else None
    return os.environ.get("HADOOP_USER_NAME") or (ticket.user if ticket else getpass.getuser())


def _kill_with_command(application_id: str) -> None:
    folders = [*os.get_exec_path()]
    if home := os.environ.get("HADOOP_HOME"):
        folders.insert(0, str(Path(home, "bin")))
    command = [
        shutil.which("yarn", path=os.pathsep.join(folders)) or "yarn",
        "application",
        "-kill",
        application_id,
    ]
    with suppress(OSError, subprocess.TimeoutExpired):
        ended = subprocess.run(
            command, capture_output=True, timeout=SECONDS_FOR_YARN_COMMAND, process_group=0
        )
        if ended.returncode == 0 or b"doesn't exist" in ended.stdout + ended.stderr:
            return
    raise ClusterError(f"Could not end {application_id}; run `yarn application -kill {application_id}`.")
