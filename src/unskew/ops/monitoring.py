"""What a server counts, for Prometheus to read at /metrics."""

import os

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
    multiprocess,
)

from unskew.core.model import FALLBACK
from unskew.ops.protocol import Answer

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The variable that names where several workers keep their counts."""
_LATENCY_BUCKETS = 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10


class Monitor:
    """A server's Prometheus metrics, summed over its workers if it has several."""

    def __init__(self) -> None:
        registry = CollectorRegistry()
        self._registry = registry
        self._seconds = Histogram(
            "unskew_request_seconds",
            "Requests to /invocations, by HTTP status.",
            ["status"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self._rows = Counter("unskew_rows", "Rows in answers.", registry=registry)
        self._fallbacks = Counter(
            "unskew_fallback_rows", "Rows in answers that are a fallback.", registry=registry
        )
        self._answers = Counter(
            "unskew_answers",
            "Answers, by the version of the champion that made them.",
            ["version"],
            registry=registry,
        )
        self._version = Gauge(
            "unskew_model_version",
            "The version of the champion that serves, or 0 for a model's folder.",
            registry=registry,
            multiprocess_mode="mostrecent",
        )
        if os.environ.get(SHARED_FOLDER):
            self._registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(self._registry)

    def count_request(self, status: int, seconds: float) -> None:
        self._seconds.labels(status).observe(seconds)

    def count_answer(self, answer: Answer) -> None:
        self._answers.labels(answer.version or 0).inc()
        self._rows.inc(len(answer.records))
        self._fallbacks.inc(sum(record.get(FALLBACK.name) is True for record in answer.records))

    def page(self, version: int | None) -> bytes:
        self._version.set(version or 0)
        return generate_latest(self._registry)
