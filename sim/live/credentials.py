"""Finds the API server and the credentials for it, and reads them again after they are rotated."""

from __future__ import annotations

import os
import ssl
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import urllib3
import yaml
from kubernetes import client, config

from sim.objects.errors import InputError

# Reading a kubeconfig can run its credential plugin, so many refused watches share one reading.
_SECONDS_BETWEEN_READINGS = 2.0


class Credentials:
    """A client for the server that a kubeconfig names, or else for the cluster that we run in."""

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        """Raise InputError if there are no credentials, or they cannot be read."""
        named = kubeconfig or os.environ.get("KUBECONFIG")
        self._where, self._context = named or "~/.kube/config", context
        paths = self._where.split(os.pathsep)
        found = any(Path(each).expanduser().is_file() for each in paths)
        self._in_cluster = not (found or named or context) and _runs_in_pod()
        if self._in_cluster:
            self._where = "the pod's service account"
        elif not found:
            raise InputError(f"{self._where}: no such file; name a kubeconfig with --kubeconfig")
        # The kubeconfig has asked for this, with insecure-skip-tls-verify.
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        self._lock, self._next_reading = threading.Lock(), 0.0
        self.client = self._read()
        self.server: str = self.client.configuration.host

    def renew(self, refused: Any) -> bool:
        """Read the credentials again after a client was refused. Return whether there are newer."""
        with self._lock:
            if self.client is refused and time.monotonic() >= self._next_reading:
                try:
                    renewed = self._read()
                except InputError:  # A file may be half written. The next refusal tries again.
                    renewed = refused
                if renewed.configuration.host == self.server:
                    self.client = renewed
                self._next_reading = time.monotonic() + _SECONDS_BETWEEN_READINGS
            return self.client is not refused

    def _read(self) -> Any:
        """Make a client that holds its keys in memory, so that a kill leaves none on disk."""
        settings = client.Configuration(retries=False, connection_pool_maxsize=200)
        try:
            # The Kubernetes client, like `ssl`, passes keys around only as files.
            with tempfile.TemporaryDirectory(prefix="schedsim-") as folder:
                self._load(settings, folder)
                tls = _tls_context(settings)
        except config.ConfigException as error:
            raise InputError(f"{self._where}: {error}") from None
        except ssl.SSLError:
            raise InputError(f"{self._where}: a certificate or its key is not valid") from None
        except (yaml.YAMLError, OSError, ValueError, TypeError, LookupError, AttributeError):
            # Their own messages may quote the file, which holds credentials.
            raise InputError(f"{self._where}: is not a valid kubeconfig") from None
        settings.ssl_ca_cert = settings.cert_file = settings.key_file = None
        made = client.ApiClient(settings)
        made.rest_client.pool_manager.connection_pool_kw["ssl_context"] = tls
        return made

    def _load(self, settings: Any, folder: str) -> None:
        if self._in_cluster:
            config.load_incluster_config(settings)
            return
        # The context is fixed now, since the user may switch to another while we record.
        self._context = self._context or config.list_kube_config_contexts(self._where)[1]["name"]
        config.load_kube_config(
            self._where, self._context, settings, persist_config=False, temp_file_path=folder
        )


def _runs_in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


def _tls_context(settings: Any) -> ssl.SSLContext:
    required = ssl.CERT_REQUIRED if settings.verify_ssl else ssl.CERT_NONE
    tls = urllib3.util.create_urllib3_context(cert_reqs=required)
    if settings.ssl_ca_cert:
        tls.load_verify_locations(settings.ssl_ca_cert)
    elif settings.verify_ssl and settings.host.startswith("https"):
        tls.load_default_certs()
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    return tls
