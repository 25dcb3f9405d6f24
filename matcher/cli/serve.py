"""`matcher serve`."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from matcher.cli.options import pairs
from matcher.data.layout import Layout
from matcher.data.replies import read_list
from matcher.runtime.engine import CACHE_MB, MAX_BATCH
from matcher.runtime.graphs.devices import GPU_MEMORY_MB
from matcher.runtime.matcher import Matcher
from matcher.runtime.pool.pool import Pool, model_for
from matcher.runtime.pool.traffic.recording import Retention
from matcher.runtime.text.messages import MAX_CANDIDATES, MAX_CHARACTERS
from matcher.runtime.threads.batcher import MAX_QUEUE


def serve(
    model: Annotated[Path | None, Option(envvar="MATCHER_MODEL", help="[default: the pool's, or the starter]")] = None,
    pool: Annotated[str | None, Option(envvar="MATCHER_POOL", help="A SQLite file or a postgresql:// address")] = None,
    lists: Annotated[
        list[str] | None, Option("--list", envvar="MATCHER_LIST", metavar="NAME=FILE", help="Replies to rank by name")
    ] = None,
    host: Annotated[str, Option(envvar="MATCHER_HOST")] = "127.0.0.1",
    port: Annotated[int, Option(envvar="MATCHER_PORT", min=0, max=65535, help="0 takes a free one")] = 8000,
    device: Annotated[str, Option(envvar="MATCHER_DEVICE", help="auto, cpu, cuda[:N], tensorrt or webgpu")] = "auto",
    api_key: Annotated[str | None, Option(envvar="MATCHER_API_KEY", help="Require this bearer token")] = None,
    reply_key: Annotated[
        str | None,
        Option(envvar="MATCHER_REPLY_KEY", help="A second token, which can only rank, ask and give feedback"),
    ] = None,
    no_key: Annotated[
        bool,
        Option("--no-key", envvar="MATCHER_NO_KEY", help="Serve beyond loopback, or behind a proxy, without a key"),
    ] = False,
    upstream: Annotated[
        str | None,
        Option(
            envvar="MATCHER_UPSTREAM",
            metavar="URL",
            help="An OpenAI-compatible API for what the pool does not answer. Its key is MATCHER_UPSTREAM_KEY",
        ),
    ] = None,
    upstream_timeout: Annotated[
        float, Option(envvar="MATCHER_UPSTREAM_TIMEOUT", help="Seconds for which it may send nothing")
    ] = 600,
    record: Annotated[
        bool, Option("--record", envvar="MATCHER_RECORD", help="Keep masked conversations, for `pool gaps`")
    ] = False,
    record_max: Annotated[int, Option(envvar="MATCHER_RECORD_MAX", help="For each tenant")] = Retention.most,
    record_days: Annotated[float, Option(envvar="MATCHER_RECORD_DAYS")] = Retention.days,
    threads: Annotated[int | None, Option(envvar="MATCHER_THREADS", help="[default: the usable CPUs]")] = None,
    cache_mb: Annotated[int, Option(envvar="MATCHER_CACHE_MB")] = CACHE_MB,
    gpu_memory_mb: Annotated[int, Option(envvar="MATCHER_GPU_MEMORY_MB")] = GPU_MEMORY_MB,
    max_candidates: Annotated[int, Option(envvar="MATCHER_MAX_CANDIDATES", help="In one request")] = 1000,
    max_characters: Annotated[int, Option(envvar="MATCHER_MAX_CHARACTERS", help="In one message")] = MAX_CHARACTERS,
    max_body_bytes: Annotated[int, Option(envvar="MATCHER_MAX_BODY_BYTES")] = 2 * 2**20,
    max_queue: Annotated[int, Option(envvar="MATCHER_MAX_QUEUE", help="Open requests, before 429")] = MAX_QUEUE,
    max_batch: Annotated[int, Option(envvar="MATCHER_MAX_BATCH", help="Candidates; 1 turns batching off")] = MAX_BATCH,
    timeout: Annotated[float, Option(envvar="MATCHER_TIMEOUT", help="Seconds that a request may take")] = 30,
    log_level: Annotated[Literal["debug", "info", "warning"], Option(envvar="MATCHER_LOG_LEVEL")] = "info",
) -> None:
    """Serve ranking and replies over HTTP. SIGHUP loads the model and the lists again."""
    from matcher.serve import process
    from matcher.serve.access import Keys
    from matcher.serve.app import app_for
    from matcher.serve.reloading import Reloader
    from matcher.serve.served import Served
    from matcher.serve.service import Service, Settings
    from matcher.serve.upstream import UpstreamSettings

    def load() -> Served:
        candidates = {name: read_list(Path(file), Layout()) for name, file in pairs(lists, "--list").items()}
        with ExitStack() as on_failure:
            matcher = Matcher.load(
                model_for(pool, model),
                device=device,
                threads=threads,
                cache_mb=cache_mb,
                gpu_memory_mb=gpu_memory_mb,
                max_candidates=max(max_candidates, MAX_CANDIDATES),
                max_characters=max_characters,
                max_batch=max_batch,
                max_queue=max_queue,
            )
            on_failure.enter_context(matcher)
            opened = on_failure.enter_context(Pool.open(pool, matcher, create=False)) if pool else None
            served = Served(matcher, opened, candidates)
            on_failure.pop_all()
        return served

    process.log_as_json(log_level)
    logging.getLogger("matcher.runtime").setLevel(logging.NOTSET)
    keys = Keys(api_key, reply_key, no_key)
    behind = UpstreamSettings(upstream, os.environ.get("MATCHER_UPSTREAM_KEY"), upstream_timeout) if upstream else None
    retention = Retention(record_max, record_days) if record else None
    settings, reloader = Settings(keys, max_candidates, max_body_bytes, timeout, behind, retention), Reloader(load)
    service = Service(load(), settings)
    reloader.start(service)
    try:
        process.run(app_for(service), host, port, keys, timeout)
    finally:
        reloader.stop()
        service.recorder.flush()
        service.current.close()
