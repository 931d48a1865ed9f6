"""RabbitMQ, MinIO, PostgreSQL, PgBouncer, Chromium and the deployment tools for tests and benchmarks, on loopback.

python scripts/local_servers.py fetch              install what is missing
python scripts/local_servers.py with COMMAND...    run a command with FRESHRL_* set to new temporary servers
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

IS_ROOT = os.geteuid() == 0
# PostgreSQL refuses to run as root, and the unprivileged user may be unable to read root's checkout.
CONDA_PREFIX = Path("/var/cache/freshrl/servers") if IS_ROOT else Path(__file__).resolve().parents[1] / ".servers"
PACKAGES = {
    "rabbitmq-server": "rabbitmq-server=4",
    "minio": "minio-server",
    "postgres": "postgresql",
    "weed": "seaweedfs",
    "kube-apiserver": "kubernetes-server",
    "etcd": "etcd",
    "helm": "kubernetes-helm",
    "docker-compose": "docker-compose",
}
"""The conda-forge package that provides each executable."""
POSTGRES_USER_OPTIONS = {"user": "nobody"} if IS_ROOT else {}
STARTUP_TIMEOUT_SECONDS = 90


def are_servers_installed() -> bool:
    return all((CONDA_PREFIX / "bin" / name).exists() for name in PACKAGES)


def find_system_chromium() -> str | None:
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


def find_pgbouncer() -> str | None:
    return shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


def install_missing_tools() -> None:
    """Install the servers and Chromium. Print what cannot be installed; the tests that need it are then skipped."""
    if not are_servers_installed():
        if conda := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None):
            channel = ["--override-channels", "--channel", "conda-forge"]
            subprocess.run(
                [conda, "create", "--yes", "--quiet", "--prefix", CONDA_PREFIX, *channel, *PACKAGES.values()]
            )
        if not are_servers_installed():
            cause = "conda-forge did not provide them" if conda else "they need micromamba, mamba or conda"
            print(f"Skipping the servers: {cause}")
    debian_packages = {"chromium": find_system_chromium(), "pgbouncer": find_pgbouncer()}
    missing_packages = [name for name, path in debian_packages.items() if not path]
    if missing_packages and IS_ROOT and shutil.which("apt-get"):
        subprocess.run(["apt-get", "update", "-qq"])
        subprocess.run(
            ["apt-get", "install", "-qq", "--no-install-recommends", *missing_packages], stdout=subprocess.DEVNULL
        )
    if not find_pgbouncer():
        print("Skipping PgBouncer: it is not on PATH; install it with the system's package manager")
    if (
        not find_system_chromium()
        and subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"]).returncode
    ):
        print("Skipping Chromium: it is not on PATH, and Playwright could not download it")


def find_free_port() -> int:
    """Return a free port below the ephemeral range, so that no outgoing connection occupies it during a restart."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := 10_000 + secrets.randbelow(22_000))):
            return port


class ServerProcess:
    def __init__(
        self, directory: Path, port: int, command: list, stop_signal: int = signal.SIGKILL, **popen_options
    ) -> None:
        """`command[0]` is an executable in `CONDA_PREFIX`, or an absolute path."""
        self.directory = directory
        self.port = port
        self._command = [CONDA_PREFIX / "bin" / command[0], *command[1:]]
        self._stop_signal = stop_signal
        self._log_path = directory / f"{self._command[0].name}.log"
        search_path = f"{CONDA_PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}"
        self._popen_options = popen_options | {
            "env": {"PATH": search_path, "HOME": str(directory), "LANG": "C.UTF-8"} | popen_options.get("env", {})
        }

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def start(self) -> None:
        with self._log_path.open("ab") as log_file:
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                cwd=self._log_path.parent,
                start_new_session=True,
                **self._popen_options,
            )

    def wait_until_listening(self) -> None:
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            if self._is_listening():
                return
            time.sleep(0.1)
        log_tail = self._log_path.read_text()[-3000:]
        raise RuntimeError(f"{self._command[0].name} did not start listening on port {self.port}:\n{log_tail}")

    def __enter__(self) -> ServerProcess:
        self.start()
        try:
            self.wait_until_listening()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_) -> None:
        self.stop()

    def stop(self, stop_signal: int | None = None) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, stop_signal or self._stop_signal)
        self._process.wait()
        # A killed child process can hold the port for longer, and a restart would then appear complete at once.
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while self._is_listening() and time.monotonic() < deadline:
            time.sleep(0.05)

    def _is_listening(self) -> bool:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
            return True
        return False


class RabbitMqNode(ServerProcess):
    def __init__(
        self, directory: Path, password: str, epmd_port: int, name: str = "freshrl", cluster_names: Sequence[str] = ()
    ) -> None:
        port, self.tls_port, self._distribution_port = (find_free_port() for _ in range(3))
        self._cookie = password
        config = {
            "listeners.tcp.1": f"127.0.0.1:{port}",
            "listeners.ssl.1": f"127.0.0.1:{self.tls_port}",
            "default_user": "freshrl",
            "default_pass": password,
            "ssl_options.verify": "verify_none",
            "ssl_options.certfile": directory / "public.crt",
            "ssl_options.keyfile": directory / "private.key",
        }
        for index, cluster_name in enumerate(cluster_names):
            config[f"cluster_formation.classic_config.nodes.{index}"] = f"{cluster_name}@localhost"
        (directory / f"{name}.conf").write_text("".join(f"{key} = {value}\n" for key, value in config.items()))
        (directory / "plugins").write_text("[].")
        (directory / ".erlang.cookie").write_text(self._cookie)
        (directory / ".erlang.cookie").chmod(0o600)
        environment = {
            "ERL_EPMD_PORT": str(epmd_port),
            "RABBITMQ_NODENAME": f"{name}@localhost",
            "RABBITMQ_DIST_PORT": str(self._distribution_port),
            "RABBITMQ_CONFIG_FILE": str(directory / f"{name}.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(directory / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(directory / "rabbit"),
            "RABBITMQ_LOG_BASE": str(directory / "rabbit-logs"),
            # Without the +sbwt flags, idle schedulers busy-wait.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none "
            "-kernel inet_dist_use_interface {127,0,0,1}",
        }
        super().__init__(directory, port, ["rabbitmq-server"], env=environment)

    def evaluate_expression(self, expression: str) -> str:
        """Return the value of an Erlang expression on this node. rabbitmqctl would start a VM for each call."""
        command = [CONDA_PREFIX / "lib/erlang/bin/erl_call", "-address", f"127.0.0.1:{self._distribution_port}"]
        command += ["-c", self._cookie, "-r", "-e"]
        output = subprocess.check_output(command, input=f"{expression}.\n", text=True, timeout=STARTUP_TIMEOUT_SECONDS)
        return output.strip().removeprefix("{ok, ").removesuffix("}")

    def count_connections(self) -> int:
        return int(self.evaluate_expression("length(rabbit_networking:local_connections())"))

    @contextmanager
    def raise_alarm(self, resource: str) -> Iterator[None]:
        """Set the limit of `resource`, "disk" or "memory", so that the node has an alarm inside the block."""
        function, alarm_limit, default_limit = {
            "disk": ("rabbit_disk_monitor:set_disk_free_limit", 2**60, 50_000_000),
            "memory": ("vm_memory_monitor:set_vm_memory_high_watermark", 0, 0.6),
        }[resource]
        self.evaluate_expression(f"{function}({alarm_limit})")
        try:
            yield
        finally:
            self.evaluate_expression(f"{function}({default_limit})")


class PostgresServer(ServerProcess):
    def __init__(self, directory: Path, data_name: str = "sql", options: Sequence[str] = ()) -> None:
        self.data_directory = directory / data_name
        port = find_free_port()
        command = ["postgres", "-D", data_name, "-h", "127.0.0.1", "-p", str(port), "-k", "", "--ssl=on", *options]
        command += [f"--ssl-cert-file={directory}/public.crt", f"--ssl-key-file={directory}/private.key"]
        super().__init__(directory, port, command, signal.SIGINT, **POSTGRES_USER_OPTIONS)

    def run_tool(self, name: str, *arguments: str) -> None:
        """Run one of PostgreSQL's programs on this server's data directory."""
        command = [CONDA_PREFIX / "bin" / name, "-D", self.data_directory, *arguments]
        subprocess.run(command, check=True, cwd=self.directory, stdout=subprocess.DEVNULL, **POSTGRES_USER_OPTIONS)


def create_pgbouncer(postgres: PostgresServer, password: str) -> ServerProcess:
    """Return a PgBouncer in transaction mode, which gives consecutive transactions different server connections."""
    port = find_free_port()
    (postgres.directory / "pgbouncer.users").write_text(f'"freshrl" "{password}"\n')
    (postgres.directory / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = pgbouncer.users\n"
        "pool_mode = transaction\ndefault_pool_size = 4\nmin_pool_size = 2\nserver_round_robin = 1\n"
    )
    return ServerProcess(postgres.directory, port, [find_pgbouncer(), "pgbouncer.ini"], **POSTGRES_USER_OPTIONS)


def write_tls_certificates(directory: Path, user: str | None = None) -> None:
    """Write a new CA certificate (ca.crt), and a server certificate for 127.0.0.1 (public.crt and private.key)."""
    import trustme  # the `fetch` command runs before the dependencies are installed

    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    files = {
        "ca.crt": authority.cert_pem,
        "public.crt": certificate.cert_chain_pems[0],
        "private.key": certificate.private_key_pem,
    }
    for name, pem in files.items():
        pem.write_to_path(directory / name)
        (directory / name).chmod(0o600)
        if user:
            shutil.chown(directory / name, user)


class LocalServers(NamedTuple):
    environment: dict[str, str]
    """The environment variables that configure freshrl to use the servers."""
    processes: dict[str, ServerProcess]


@contextmanager
def run_servers(
    create_broker: Callable = RabbitMqNode, create_database: Callable = PostgresServer
) -> Iterator[LocalServers]:
    """Run RabbitMQ, MinIO and PostgreSQL in a temporary directory for the duration of the block."""
    password = secrets.token_hex(12)
    epmd_port, s3_port = find_free_port(), find_free_port()
    with tempfile.TemporaryDirectory(prefix="freshrl-servers-") as temporary_directory:
        directory = Path(temporary_directory)
        (directory / "password").write_text(password)
        if IS_ROOT:
            shutil.chown(directory, "nobody")
        write_tls_certificates(directory, **POSTGRES_USER_OPTIONS)
        initdb_options = "-U freshrl -E UTF8 --no-locale --no-sync --auth=scram-sha-256 --pwfile=password"
        PostgresServer(directory).run_tool("initdb", *initdb_options.split())
        minio_environment = {
            "MINIO_ROOT_USER": "freshrl",
            "MINIO_ROOT_PASSWORD": password,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        servers = {
            # RabbitMQ would otherwise start its own epmd, which outlives it.
            "epmd": ServerProcess(directory, epmd_port, ["epmd", "-address", "127.0.0.1", "-port", str(epmd_port)]),
            "rabbitmq": create_broker(directory, password, epmd_port),
            "minio": ServerProcess(
                directory,
                s3_port,
                ["minio", "server", "--quiet", "--address", f"127.0.0.1:{s3_port}", "s3"],
                env=minio_environment,
            ),
            "postgres": create_database(directory),
        }
        started_servers = []
        try:
            for server in servers.values():
                server.start()
                started_servers.append(server)
            for server in servers.values():
                server.wait_until_listening()
            environment = {
                "FRESHRL_BUS": f"amqp://freshrl:{password}@{servers['rabbitmq'].address}/",
                "FRESHRL_STORE": "s3://freshrl",
                "FRESHRL_S3_ENDPOINT": f"http://127.0.0.1:{s3_port}",
                "AWS_ACCESS_KEY_ID": "freshrl",
                "AWS_SECRET_ACCESS_KEY": password,
                "FRESHRL_DATABASE": f"postgresql://freshrl:{password}@{servers['postgres'].address}/postgres",
            }
            yield LocalServers(environment, servers)
        finally:
            for server in reversed(started_servers):
                server.stop()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["fetch"]:
            install_missing_tools()
        case ["with", *command] if command:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with run_servers() as servers:
                sys.exit(subprocess.run(command, env=os.environ | servers.environment).returncode)
        case _:
            sys.exit(__doc__)
