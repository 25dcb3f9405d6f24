"""The order in which examples are trained on."""

import numpy as np

from matcher.training.dataset.corpus import Corpus

_MAX_PASSES = 3


class BatchSampler:
    """A batch holds whole chats, so that a message is encoded once for all the examples that hold it.

    It also comes from one file, since replies from another file would be negatives that are too easy.
    """

    def __init__(self, corpus: Corpus, examples: np.ndarray, batch_size: int, balance: bool, seed: int) -> None:
        """With `balance`, an epoch passes over a small file several times: the square root of the size ratio."""
        self._corpus, self._seed = corpus, seed
        sizes = np.bincount(corpus.files[examples])
        passes = np.sqrt(sizes.max() / sizes[corpus.files[examples]]).round() if balance else np.ones(len(examples))
        self._passes = [examples[passes > done] for done in range(min(int(passes.max()), _MAX_PASSES))]
        self.batches_per_epoch = max(1, sum(map(len, self._passes)) // batch_size)

    def batches(self, epoch: int) -> list[np.ndarray]:
        rng, chats, files = np.random.default_rng([self._seed, epoch]), self._corpus.chats, self._corpus.files
        count, examples = chats.max() + 1, np.concatenate(self._passes)
        by_chat = [done * count + rng.permutation(count)[chats[rows]] for done, rows in enumerate(self._passes)]
        order = np.lexsort([np.concatenate(by_chat), rng.permutation(files.max() + 1)[files[examples]]])
        batches = np.array_split(examples[order], self.batches_per_epoch)
        return [batches[number] for number in rng.permutation(len(batches))]
