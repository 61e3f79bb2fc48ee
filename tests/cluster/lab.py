"""A real Ray cluster and a real S3 server, in a network namespace that has only loopback.

By default Ray asks cloud metadata addresses where it runs, and finds its own address through a
public DNS server. Both are switched off here, and the namespace leaves nothing to reach anyway.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent.parent
RAY_ADDRESS = "127.0.0.1:6379"
SECRET = "only-for-this-test-3f9a"
WEED = shutil.which("weed") or shutil.which("weed", path=ROOT / ".cache/seaweedfs/bin")
_RAY = Path(sys.executable).with_name("ray")
_UNSHARE = ["unshare", "--net", *([] if os.getuid() == 0 else ["--map-root-user"])]
_S3_SERVICES = ("master", "volume", "filer", "s3")


def why_not(*, s3=True):
    """Say what this machine lacks, if anything."""
    for module in ("ray", "s3fs"):
        if not find_spec(module):
            return f"{module} is not installed; run `make setup-full`"
    if s3 and not WEED:
        return "SeaweedFS's `weed` is not on PATH"
    tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    if not tools or subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        return "needs Linux network namespaces, with unshare, nsenter and ip"
    return None


class Lab:
    def __enter__(self):
        # Short, since Ray keeps Unix sockets in it.
        self.home = Path(tempfile.mkdtemp(prefix="lab", dir="/tmp"))
        (self.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "RAY_TMPDIR": str(self.home),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_health_check_initial_delay_ms": "1000",
            "RAY_health_check_period_ms": "500",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self._started = []
        self._nodes = 0
        self._claim, self._first_port = _claim_ports()
        self._holder = subprocess.Popen(
            [*_UNSHARE, "sh", "-c", "ip link set lo up && echo up && exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"up\n"
        return self

    def __exit__(self, *error):
        for process in self._started:
            self.kill(process)
        self._holder.communicate()
        self._claim.close()
        shutil.rmtree(self.home, ignore_errors=True)

    def inside(self, command, **variables):
        """Return a command that runs in the namespace, with only the lab's environment."""
        user = [] if os.getuid() == 0 else ["--user", "--preserve-credentials"]
        settings = [f"{name}={value}" for name, value in (self.environment | variables).items()]
        enter = ["nsenter", f"--target={self._holder.pid}", "--net", *user]
        return [*enter, "env", "-i", *settings, *map(str, command)]

    def run(self, command, **variables):
        command = self.inside(command, **variables)
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    def python(self, script, *arguments):
        done = self.run([sys.executable, "-c", script, *arguments])
        logs = (process.log.read_text()[-3000:] for process in self._started)
        assert done.returncode == 0, "\n".join([done.stderr, "The servers last said:", *logs])
        return done.stdout

    def start(self, command, **variables):
        """Start a process whose output goes to the file `process.log`."""
        log = self.home / f"log-{len(self._started)}"
        with log.open("wb") as file:
            process = psutil.Popen(
                self.inside(command, **variables), stdin=subprocess.PIPE, stdout=file, stderr=file
            )
        self._started.append(process)
        process.log = log
        return process

    def kill(self, process):
        """End a process that the lab started, and all below it, as a power cut would."""
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        if process in self._started:
            process.wait()
            process.stdin.close()

    def wait_for(self, process, is_ready):
        deadline = time.monotonic() + 120
        while not is_ready():
            assert process.poll() is None, process.log.read_text()
            assert time.monotonic() < deadline, process.log.read_text()
            time.sleep(0.1)

    def start_cluster(self):
        """Start a head that does no work, and return its two worker nodes of one core each."""
        self.run([_RAY, "get-auth-token", "--generate"]).check_returncode()
        self._cluster = self.start([sys.executable, Path(__file__).with_name("ray_nodes.py")])
        return [self.add_node(), self.add_node()]

    def add_node(self, **variables):
        """Return the new node's raylet, below which its workers run."""
        self._cluster.stdin.write(json.dumps(variables, default=str).encode() + b"\n")
        self._cluster.stdin.flush()
        announced = re.compile(rf"node {self._nodes} is (\d+)\.")
        self._nodes += 1
        self.wait_for(self._cluster, lambda: announced.search(self._cluster.log.read_text()))
        return psutil.Process(int(announced.search(self._cluster.log.read_text())[1]))

    def start_s3(self, attempts=4):
        """Start the server on the lab's data folder, and wait until its bucket takes writes."""
        identity = {
            "name": "tester",
            "credentials": [{"accessKey": "tester", "secretKey": SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (self.home / "s3.json").write_text(json.dumps({"identities": [identity]}))
        (self.home / "s3").mkdir(exist_ok=True)
        process = self.start(
            [
                *(WEED, "server", f"-dir={self.home / 's3'}", "-ip=127.0.0.1", "-s3"),
                *(f"-s3.config={self.home / 's3.json'}", "-s3.port.iceberg=0"),
                *("-master.telemetry=false", "-master.peers=none"),
                *("-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=0"),
                *(f"-{s}.port.grpc={p}" for p, s in enumerate(_S3_SERVICES, self._first_port)),
                *(f"-{s}.localSocket={self.home / s}.sock" for s in ("filer", "s3")),
            ]
        )
        probe = [sys.executable, "-c", _TAKES_WRITES]
        self.wait_for(process, lambda: self.run(probe).returncode == 0)
        # Now and then, a server that is written to as it starts cannot read some volumes back.
        if self.run([sys.executable, "-c", _GIVES_THEM_BACK]).returncode == 0:
            return process
        assert attempts > 1, process.log.read_text()
        self.kill(process)
        return self.start_s3(attempts - 1)


def _claim_ports():
    """Return a claim to close later, and the first of some ports that no other lab has.

    SeaweedFS's services meet at sockets in /tmp that are named after their ports. Namespaces do
    not keep those apart, so two servers with the same ports would join each other.
    """
    claim = socket.socket(socket.AF_UNIX)
    for port in range(21000, 22000, len(_S3_SERVICES)):
        with suppress(OSError):
            claim.bind(f"\0tokenmill-lab-{port}")
            return claim, port
    raise RuntimeError("Too many labs are running.")


_TAKES_WRITES = """
import s3fs, socket, time
for _ in range(300):
    if socket.socket().connect_ex(("127.0.0.1", 8333)) == 0:
        break
    time.sleep(0.1)
fs = s3fs.S3FileSystem()
if not fs.exists("bucket"):
    fs.mkdir("bucket")
fs.pipe("bucket/ready", b"yes" * 1000)
"""

_GIVES_THEM_BACK = """
import s3fs
fs = s3fs.S3FileSystem()
for number in range(40):
    fs.pipe(f"bucket/ready-{number}", b"yes" * 1000)
    assert fs.cat_file(f"bucket/ready-{number}", start=0, end=3) == b"yes"
"""
