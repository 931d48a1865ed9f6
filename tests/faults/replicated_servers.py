"""A three-node RabbitMQ cluster and a PostgreSQL primary with a standby, each with the interface of one server."""

import shutil
import signal
from contextlib import suppress

import psycopg

from local_servers import STARTUP_TIMEOUT_SECONDS, PostgresServer, RabbitMqNode, run_servers
from polling import wait_until


def run_replicated_servers():
    return run_servers(RabbitMqCluster, PostgresPair)


class RabbitMqCluster:
    def __init__(self, directory, password, epmd_port):
        names = [f"freshrl{index}" for index in range(3)]
        self._nodes = [RabbitMqNode(directory, password, epmd_port, name, names) for name in names]
        self.address = ",".join(node.address for node in self._nodes)
        self.running_nodes = []

    def start(self):
        """Start the nodes that are down."""
        for node in self._nodes:
            if node not in self.running_nodes:
                node.start()
        self.running_nodes = list(self._nodes)

    def wait_until_listening(self):
        for node in self._nodes:
            node.wait_until_listening()
        wait_until(
            lambda: self._nodes[0].evaluate_expression("length(rabbit_nodes:list_serving())") == "3",
            STARTUP_TIMEOUT_SECONDS,
        )

    def stop(self):
        while self.running_nodes:
            self.running_nodes.pop().stop()

    def kill_busiest_node(self):
        """Kill the node with the most connections. A node that is down rejoins first, so that a quorum remains."""
        self.start()
        self.wait_until_listening()
        node = max(self._nodes, key=RabbitMqNode.count_connections)
        self.running_nodes.remove(node)
        node.stop()


class PostgresPair:
    """Replication is synchronous: otherwise a failover loses the last commits, whatever the client does."""

    def __init__(self, directory):
        options = ["--synchronous-standby-names=*"]
        self.primary, self.standby = (PostgresServer(directory, name, options) for name in ("sql", "sql-2"))
        self.address = f"{self.primary.address},{self.standby.address}"
        self._password = (directory / "password").read_text()

    def start(self):
        self.primary.start()
        try:
            if not self.standby.data_directory.exists():
                self._copy_primary_to_standby()
            self.standby.start()
        except BaseException:
            self.primary.stop()
            raise

    def wait_until_listening(self):
        self._wait_for_row("SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'")

    def stop(self):
        self.primary.stop()
        self.standby.stop()

    def fail_over(self):
        """Crash the primary and promote the standby. The old primary's address then serves a read-only standby."""
        self.primary.stop(signal.SIGQUIT)
        self.standby.run_tool("pg_ctl", "promote")
        self.primary, self.standby = self.standby, self.primary
        shutil.rmtree(self.standby.data_directory)
        self._copy_primary_to_standby()
        self.standby.start()
        self.wait_until_listening()

    @property
    def _primary_url(self):
        return f"postgresql://freshrl:{self._password}@{self.primary.address}/postgres"

    def _copy_primary_to_standby(self):
        self._wait_for_row("SELECT 1 WHERE NOT pg_is_in_recovery()")
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        self.standby.run_tool("pg_basebackup", f"--dbname={self._primary_url}?sslmode=disable", *options)

    def _wait_for_row(self, query):
        def fetch_row():
            with suppress(psycopg.OperationalError), psycopg.connect(self._primary_url) as connection:
                return connection.execute(query).fetchone()

        wait_until(fetch_row, STARTUP_TIMEOUT_SECONDS)
