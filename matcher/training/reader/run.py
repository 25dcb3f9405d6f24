"""One training of the conversation reader: drawing pools and conversations, two stages of fitting, and the export."""

import logging
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch

from matcher.runtime.pool.faq.lexicon import Lexicon
from matcher.runtime.pool.faq.network import FOLDER, GRAPH, LEXICON
from matcher.training.reader import fitting, graphs
from matcher.training.reader.batches import draw_batches
from matcher.training.reader.examples import Material
from matcher.training.reader.sources import Phrases, read_public, read_written
from matcher.training.reader.vocabulary import build_lexicon

logger = logging.getLogger(__name__)

_HELD_OUT_EVERY = 9  # of the written FAQs, for validation
_VALIDATION_POOLS = 100
_LAST_SHARE = 6  # the last stage has one pool for so many of the first
_POOLS_AT_ONCE = 150
_EPOCHS, _LAST_EPOCHS, _BATCH_SIZE = 4, 3, 128


def train_reader(
    public: list[Path],
    written: Path,
    out: Path,
    models: tuple[str, ...],
    teacher: str | None,
    *,
    pools: int,
    device: str = "cpu",
    seed: int = 0,
) -> None:
    """`public` are folders of FAQs, and `models` match them. Without a `teacher`, the shipped lexicon is kept."""
    started, processes = time.monotonic(), torch.get_num_threads()
    sources = [read_public(folder) for folder in public]
    faqs = [read_written(path) for path in sorted((written / "faqs").glob("*.jsonl"))]
    held_out, phrases = faqs[::_HELD_OUT_EVERY], Phrases(written / "phrases.toml", sources)
    faqs = [faq for faq in faqs if faq not in held_out]
    if teacher:
        from sentence_transformers import SentenceTransformer

        encode = partial(SentenceTransformer(teacher, device=device).encode, batch_size=512, normalize_embeddings=True)
        lexicon = build_lexicon(sources + faqs, encode, models[0])
    else:
        lexicon = Lexicon.load(FOLDER / LEXICON)

    network = fitting.new_network(lexicon, seed)
    draw = partial(draw_batches, models, graphs.features_graph(network), _BATCH_SIZE)
    seeds = range(seed * pools, (seed + 1) * pools)
    chunks = [seeds[start : start + _POOLS_AT_ONCE] for start in range(0, pools, _POOLS_AT_ONCE)]
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as workers:
        valid = workers.submit(draw, Material([], held_out, phrases, lexicon), range(-min(pools, _VALIDATION_POOLS), 0))
        drawn = workers.map(partial(draw, Material(sources, faqs, phrases, lexicon)), chunks)
        batches = [batch for chunk in drawn for batch in chunk]
        last = range(seeds.stop, seeds.stop + max(2, pools // _LAST_SHARE))
        drawn = workers.map(partial(draw, Material(sources, faqs, phrases, lexicon, True)), [last[::2], last[1::2]])
        last_batches = [batch for chunk in drawn for batch in chunk]
    logger.info("%d conversations in %.0f s", sum(len(batch.right) for batch in batches), time.monotonic() - started)

    network = fitting.fit(network, batches, valid.result(), lexicon, _EPOCHS, device)
    # A wrong answer to a refusal or to a "yes" is rare and costly, so a short last stage dwells on those.
    network = fitting.fit(network, last_batches, valid.result(), lexicon, _LAST_EPOCHS, device, rate=0.4)
    out.mkdir(parents=True, exist_ok=True)
    (out / GRAPH).write_bytes(graphs.reader_graph(network))
    lexicon.save(out / LEXICON)
