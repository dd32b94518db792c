"""The debug server, which is also the recording of what it receives."""

import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc

from tfnative_dbg.errors import Error
from tfnative_dbg.recording import metadata
from tfnative_dbg.report.recording import Recording, folder_of
from tfnative_dbg.server.service import MOST_WORKERS, Service
from tfnative_dbg.server.worker import Worker
from tfnative_dbg.stream import addresses

_LARGEST_MESSAGE = 32 << 20
_THREADS = MOST_WORKERS + 8
_OPTIONS = (
    ("grpc.max_receive_message_length", _LARGEST_MESSAGE),
    # Otherwise two servers would share a port, and each get some of the jobs.
    ("grpc.so_reuseport", 0),
)
FilePath = str | os.PathLike[str]


def _credentials(host: str, tls: tuple[FilePath, FilePath] | None, insecure: bool) -> Any:
    if not (addresses.is_loopback(host) or insecure or (tls and addresses.bearer())):
        raise Error(
            f"beyond loopback, on {host}, the server wants TLS and a token: it holds your "
            "data, and can pause your job",
            f"give --tls CERT KEY and set {addresses.TOKEN}; a stock client can do neither, "
            "and needs --insecure",
        )
    return tls and grpc.ssl_server_credentials(
        [(addresses.read_pem(tls[1]), addresses.read_pem(tls[0]))]
    )


class Server(Recording):
    """Serves from when it is made until `stop()`, or the end of its `with` block."""

    def __init__(
        self,
        port: int,
        out: Path | None,
        pause: bool,
        host: str,
        tls: tuple[FilePath, FilePath] | None,
        insecure: bool,
        max_mb: float,
        runs: Path | None = None,
    ) -> None:
        addresses.check_port(port)
        if not 1 <= max_mb <= 1e6:
            raise Error(f"cannot keep to {max_mb} MB", "choose from 1 to 1,000,000")
        credentials, bearer = _credentials(host, tls, insecure), addresses.bearer()
        if out and (out / metadata.RECORDING).exists() and not metadata.read(out).get("served"):
            metadata.check_unused(out)
        self._pool = ThreadPoolExecutor(_THREADS, "tfndbg-server")
        self._grpc = grpc.server(self._pool, options=_OPTIONS, maximum_concurrent_rpcs=_THREADS)
        place = f"[{host}]" if ":" in host.strip("[]") == host else host
        try:
            if credentials:
                self.port: int = self._grpc.add_secure_port(f"{place}:{port}", credentials)
            else:
                self.port = self._grpc.add_insecure_port(f"{place}:{port}")
        except RuntimeError as error:
            why = "the port may be in use"
            if tls:
                why += ", or the certificate may not match its key"
            raise Error(
                f"cannot serve on {place}:{port}: {why}", "choose another port, or 0"
            ) from error
        self.address = f"grpcs://{place}:{self.port}" if tls else f"{place}:{self.port}"

        super().__init__(folder_of(self, out, "tfndbg-served-"))
        metadata.create(self.path, {"served": True}, join=True)
        self._service = Service(
            self.path, pause, int(max_mb * 1e6), None if insecure else bearer, runs
        )
        self._service.add_to(self._grpc)
        self._handed_out = 0
        self._grpc.start()
        # Runs before the thread pool's exit hook, which would wait for the open streams.
        threading._register_atexit(self.stop)  # type: ignore[attr-defined]

    @property
    def workers(self) -> list[Worker]:
        """In the order in which they connected."""
        with self._service.changed:
            return list(self._service.workers.values())

    def wait_for_worker(self, timeout: float | None = None) -> Worker:
        """Returns each worker once, in the order in which they connected."""
        with self._service.changed:
            if not self._service.changed.wait_for(
                lambda: self.workers[self._handed_out :], timeout
            ):
                raise TimeoutError(f"no job has come to {self.address} in {timeout} s")
            self._handed_out += 1
            return self.workers[self._handed_out - 1]

    def stop(self) -> None:
        """Stops serving. Paused jobs are resumed."""
        for worker in self.workers:
            worker.resume()
        self._grpc.stop(0.2).wait()
        self._pool.shutdown()
        for worker in self.workers:
            worker._close()
        for folder in {self.path, *(worker._folder.parent for worker in self.workers)}:
            with contextlib.suppress(OSError, Error):
                metadata.close(folder)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<Server on {self.address}, recording in {self.path}>"
