"""A frozen encoder's vectors, computed once for each message and kept in a file."""

import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor, nn

from matcher.evaluation.progress import Report
from matcher.models.encoders import TransformerEncoder
from matcher.runtime.errors import InputError
from matcher.runtime.text.pairs import ENCODER_UNIT
from matcher.training.dataset.corpus import Corpus
from matcher.training.hardware.bfloat16 import has_native_bfloat16

logger = logging.getLogger(__name__)

_TOKENS_PER_BATCH = 1024
_TEXTS_AT_ONCE = 20_000


class VectorCache(nn.Module):
    """Replaces the encoder during training, so that no copy of the network and no checkpoint holds it.

    The file is a header that names the encoder, then a key and a vector for each message. It only grows, so a run that
    is killed loses at most its last batch.
    """

    def __init__(self, encoder: TransformerEncoder, digest: str, path: Path) -> None:
        super().__init__()
        self._encoders = (encoder.eval(),)  # in a tuple, which PyTorch does not look into
        self._header, self._path = digest.encode(), path
        self._record = np.dtype([("key", "<u8"), ("vector", "<f2", encoder.hidden_size)])
        self._records = np.zeros(0, self._record)
        self._rows: dict[int, int] = {}

    @property
    def encoder(self) -> TransformerEncoder:
        return self._encoders[0]

    def __deepcopy__(self, memo: dict[int, Any]) -> "VectorCache":
        return self

    def vectors(self, ids: Tensor) -> Tensor:
        """Unit vectors [batch, width] of messages that `fill` has cached."""
        rows = [self._rows[_key(row)] for row in ids.cpu().numpy()]
        return torch.from_numpy(np.ascontiguousarray(self._records["vector"][rows])).to(ids.device, torch.float32)

    def mean(self) -> Tensor:
        sample = self._records["vector"][:: 1 + len(self._records) // _TEXTS_AT_ONCE]
        return torch.from_numpy(sample.mean(axis=0, dtype=np.float32))

    def fill(self, corpus: Corpus, device: torch.device, report: Report) -> None:
        """Encode those of the corpus's turns, candidates and negatives that the file lacks."""
        texts = np.union1d(corpus.contexts, np.concatenate([corpus.candidates, corpus.encoder_negatives, [0]]))
        try:
            # Under `torchrun`, one process does the work while the others wait.
            with FileLock(self._path.with_name(f".{self._path.name}.lock")):
                self._open()
                known = len(self._rows)
                logger.info("encoding %d messages, unless %s has them", len(texts), self._path.name)
                with self._path.open("ab") as file:
                    for start in range(0, len(texts), _TEXTS_AT_ONCE):
                        ids = corpus.ids(texts[start : start + _TEXTS_AT_ONCE], max(1, corpus.lengths.max()))
                        for share, records in self._encode_new(ids // ENCODER_UNIT, device):
                            file.write(records.tobytes())
                            report((start + share * len(ids)) / len(texts), "encoding the messages")
                self._open()
        except OSError as error:
            raise InputError(
                f"cannot write the encoder's vectors to {self._path} ({error.strerror}); "
                "make room there, or choose another --out"
            ) from None
        self.encoder.cpu()
        logger.info("%d of them were new", len(self._rows) - known)

    def _encode_new(self, ids: np.ndarray, device: torch.device) -> Iterator[tuple[float, np.ndarray]]:
        """The share of the work that is done, and the records of each batch. A batch's texts have one length."""
        by_key = {_key(row): row for row in ids}
        new = {key: row for key, row in by_key.items() if key not in self._rows}
        keys, lengths = np.array(list(new), np.uint64), np.array([np.count_nonzero(row) for row in new.values()])
        done = 0
        for length in np.unique(lengths):
            alike, size = keys[lengths == length], max(1, _TOKENS_PER_BATCH // (length + 2))
            for start in range(0, len(alike), size):
                run = alike[start : start + size].tolist()
                batch = torch.from_numpy(np.array([new[key][: max(1, length)] for key in run]))
                records = np.zeros(len(run), self._record)
                with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16, has_native_bfloat16(device)):
                    records["vector"] = self.encoder.to(device).vectors(batch.to(device)).float().cpu().numpy()
                records["key"] = run
                self._rows.update({key: row for row, key in enumerate(run, len(self._rows))})
                done += len(run) * (length + 2)
                yield done / (lengths + 2).sum(), records

    def _open(self) -> None:
        """Map the file's whole records. The file of another encoder is emptied."""
        with self._path.open("a+b") as file:
            file.seek(0)
            if file.read(len(self._header)) != self._header:
                file.truncate(0)
                file.write(self._header)
            count = (file.seek(0, 2) - len(self._header)) // self._record.itemsize
            file.truncate(len(self._header) + count * self._record.itemsize)
        if count:
            self._records = np.memmap(self._path, self._record, "r", len(self._header), (count,))
            self._rows = {key: row for row, key in enumerate(self._records["key"].tolist())}


def _key(ids: np.ndarray) -> int:
    return int.from_bytes(hashlib.blake2b(ids[ids > 0].tobytes(), digest_size=8).digest())
