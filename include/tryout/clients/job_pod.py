"""Follow one pod that runs to its end, in short calls that hold no stream open."""

import math
import time
from contextlib import suppress
from datetime import datetime
from typing import Any

from kubernetes.client import CoreV1Api, V1Pod

from tryout.clients.kubernetes_api import KubernetesApi, MissingResourceError
from tryout.domain.patches import POD_CONTAINER

_OVERLAP_SECONDS = 120  # longer than a call and its retries take


class JobPod:
    def __init__(self, api: KubernetesApi, namespace: str, name: str) -> None:
        self._api, self._place = api, {"namespace": namespace, "name": name}
        self._last_lines: set[str] = set()
        self._last_read: float | None = None

    def read(self) -> Any:
        """Its `V1Pod`, or None if it is gone."""
        with suppress(MissingResourceError):
            return V1Pod.from_json(self._call("read_namespaced_pod"))
        return None

    def new_lines(self) -> list[tuple[datetime, str]]:
        """What it has written since the last call. The reads overlap, as the API counts whole seconds."""
        began, last = time.monotonic(), self._last_read
        window = {} if last is None else {"since_seconds": math.ceil(began - last) + _OVERLAP_SECONDS}
        log = self._call("read_namespaced_pod_log", container=POD_CONTAINER, timestamps=True, **window)
        lines, found = log.split("\n")[:-1], []  # the last is empty, or not yet whole
        for line in lines:
            if line not in self._last_lines:
                at, _, text = line.partition(" ")
                with suppress(ValueError):  # the kubelet's own complaints have no time
                    found.append((datetime.fromisoformat(at), text))
        self._last_lines, self._last_read = set(lines), began
        return found

    def delete(self, labels: dict[str, str]) -> None:
        """It bears the labels for as long as it takes to go."""
        with suppress(MissingResourceError):
            self._call("patch_namespaced_pod", body={"metadata": {"labels": labels}})
            self._call("delete_namespaced_pod")

    def _call(self, method: str, **arguments: Any) -> str:
        return self._api.call(CoreV1Api, method, **self._place, **arguments)
