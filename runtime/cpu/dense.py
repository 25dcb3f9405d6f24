"""The CPU's plan for models that compare every token with every other: SMN, DUA and the first hybrid.

It makes many small runs, each at its texts' length, and computes nothing twice.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from ..folder import Manifest
from ..graphs.cache import Cache, Counts
from ..graphs.jobs import Job, Scored, context_inputs, flag_truncated
from ..graphs.sessions import Sessions
from ..text.tokens import TextTokenizer
from ..threads.workers import Workers
from .blocks import Block
from .encodings import Encoder, Encoding, Key, by_length, stack

_CELLS_PER_RUN = 128_000
_SLACK_CELLS = 12_000  # padding that costs as much as one more run
_ROWS_PER_RUN = 160  # of `accumulate`, so that its states stay in the CPU's cache
_FUSED_TOKENS_PER_RUN = 128
# Below these, waking a thread costs more than it saves.
_CELLS_TO_SHARE, _ROWS_TO_SHARE = 30_000, 40

# For each job, an array for each of its turns.
_ByTurn = Sequence[Sequence[np.ndarray]]


class DensePlan:
    block_size = prepared_block_size = 256

    def __init__(
        self,
        manifest: Manifest,
        tokenizer: TextTokenizer,
        sessions: Sessions,
        cache: Cache,
        counts: Counts,
        workers: Workers,
    ) -> None:
        self._manifest, self._sessions, self._cache, self._counts = manifest, sessions, cache, counts
        self._workers = workers
        self._encoder = Encoder(manifest, tokenizer, sessions, cache, workers)

    def score(self, jobs: Sequence[Job]) -> list[Scored]:
        blocks, encodings = self._encode(jobs)
        results = []
        for job, block, logits in zip(jobs, blocks, self._logits(jobs, blocks, encodings), strict=True):
            is_cut = any(encodings["turn", turn.text].truncated for turn in job.turns)
            results.append(flag_truncated(Scored(logits, block.truncated), is_whole=not is_cut))
        return results

    def prepare(self, texts: tuple[str, ...]) -> Block:
        return self._encode([Job((), texts)])[0][0]

    def summaries(self, texts: Sequence[str], side: str) -> np.ndarray:
        encodings = self._encoder.encode([(side, text) for text in dict.fromkeys(texts)])
        return np.array([encodings[side, text].summary for text in texts])

    def _logits(self, jobs: Sequence[Job], blocks: list[Block], encodings: dict[Key, Encoding]) -> list[np.ndarray]:
        if self._manifest.fuses:
            fused = (self._match_fused(job, block, encodings) for job, block in zip(jobs, blocks, strict=True))
            summaries, matched = zip(*fused, strict=True)
            return self._accumulate(blocks, matched, self._contexts(jobs, summaries))
        turn_summaries = [[encodings["turn", turn.text].summary for turn in job.turns] for job in jobs]
        contexts: Callable[[], np.ndarray] = partial(self._contexts, jobs, turn_summaries)
        if self._manifest.vector_size and sum(len(job.candidates) for job in jobs) >= _ROWS_TO_SHARE:
            contexts = self._workers.start(contexts)  # the hybrid's is a GRU, which can run beside the matching
        return self._accumulate(blocks, self._match_cached(jobs, blocks, encodings), contexts())

    def _encode(self, jobs: Sequence[Job]) -> tuple[list[Block], dict[Key, Encoding]]:
        """Each job's block. All new turns and candidates share the encoder's runs."""
        lists = list(dict.fromkeys(job.candidates for job in jobs if not job.prepared))
        blocks = dict(zip(lists, self._cache.get(("block", texts) for texts in lists), strict=True))
        new = [texts for texts in lists if blocks[texts] is None]
        keys = [("turn", turn.text) for job in jobs for turn in job.turns]
        keys += [("reply", text) for texts in new for text in texts]
        encodings = self._encoder.encode(list(dict.fromkeys(keys)))
        for texts in new:
            blocks[texts] = block = Block.build([encodings["reply", t] for t in texts], self._manifest.reply_piece)
            self._cache.put([(("block", texts), block, block.size(texts))])
        return [job.prepared or blocks[job.candidates] for job in jobs], encodings

    def _match_cached(self, jobs: Sequence[Job], blocks: list[Block], encodings: dict[Key, Encoding]) -> _ByTurn:
        pairs = {(block.key, turn.text): block for job, block in zip(jobs, blocks, strict=True) for turn in job.turns}
        vectors = dict(zip(pairs, self._cache.get(pairs), strict=True))
        missing: dict[Block, list[str]] = {}
        for key, block in pairs.items():
            if vectors[key] is None:
                missing.setdefault(block, []).append(key[1])
        if missing:
            work = [(block, [encodings["turn", text].tokens for text in texts]) for block, texts in missing.items()]
            keys = [(block.key, text) for block, texts in missing.items() for text in texts]
            vectors |= zip(keys, self._match(work), strict=True)
            self._cache.put((key, vectors[key], vectors[key].nbytes + sys.getsizeof(key[1])) for key in keys)
        return [[vectors[block.key, turn.text] for turn in job.turns] for job, block in zip(jobs, blocks, strict=True)]

    def _match(self, work: Sequence[tuple[Block, list[np.ndarray]]]) -> list[np.ndarray]:
        """For each turn of each block, in order, its matching vectors [candidates, width]."""

        def run(turns: np.ndarray, replies: np.ndarray, outputs: list[np.ndarray], column: int) -> None:
            graph = f"match-{turns.shape[2]}x{replies.shape[2]}"
            (outputs[column],) = self._sessions.run(graph, {"turns": turns, "replies": replies})

        tasks: list[Callable[[], None]] = []
        groups, first, cells = [], 0, 0
        for block, turns in work:
            tokens, lengths = block.tokens, [turn.shape[1] for turn in turns]
            per_run = tokens // len(block.runs)
            for length, members in by_length(lengths, _SLACK_CELLS / per_run, _CELLS_PER_RUN // per_run):
                stacked, outputs = stack([turns[member] for member in members], length), list(block.runs)
                # Each run overwrites its own entry of `outputs` with its result.
                tasks += [partial(run, stacked, replies, outputs, column) for column, replies in enumerate(block.runs)]
                groups.append((block, outputs, [first + member for member in members]))
                cells += len(members) * length * tokens
            first += len(turns)
        self._counts.cells += cells
        self._workers.run(tasks, share=cells > _CELLS_TO_SHARE)
        vectors: dict[int, np.ndarray] = {}
        for block, outputs, members in groups:
            # Copies, or one cached turn would keep its whole group alive.
            vectors |= zip(members, (view.copy() for view in block.join(outputs).swapaxes(0, 1)), strict=True)
        return [vectors[number] for number in range(first)]

    def _match_fused(self, job: Job, block: Block, encodings: dict[Key, Encoding]) -> _ByTurn:
        """The turns' summaries and matching vectors. DUA reads each text with the last turn, so neither is cached."""
        turns = [encodings["turn", turn.text].tokens for turn in job.turns]
        groups = list(by_length([tokens.shape[1] for tokens in turns], 0, _FUSED_TOKENS_PER_RUN))
        stacks = block.runs + [stack([turns[member] for member in members], length) for length, members in groups]
        fused = self._fuse(stacks, turns[-1])
        runs = [outputs[2] for outputs in fused[: len(block.runs)]]
        by_turn = {
            member: (outputs[0][:, row], outputs[1][row])
            for (_, members), outputs in zip(groups, fused[len(runs) :], strict=True)
            for row, member in enumerate(members)
        }
        tokens, summaries = zip(*(by_turn[number] for number in range(len(turns))), strict=True)
        return list(summaries), self._match([(replace(block, runs=runs), list(tokens))])

    def _fuse(self, stacks: list[np.ndarray], last_turn: np.ndarray) -> list[list[np.ndarray]]:
        """Each stack's turn tokens, turn summaries and reply tokens."""
        outputs: list[dict[int, list[np.ndarray]]] = [{} for _ in stacks]

        def run(number: int, start: int, count: int) -> None:
            tokens = stacks[number][:, start : start + count]
            inputs = {"tokens": tokens, "last_turn": stack([last_turn], tokens.shape[2])}
            outputs[number][start] = self._sessions.run(f"fuse-{tokens.shape[2]}", inputs)

        tasks = []
        for number, tokens in enumerate(stacks):
            count = max(1, _FUSED_TOKENS_PER_RUN // tokens.shape[2])
            tasks += [partial(run, number, start, count) for start in range(0, tokens.shape[1], count)]
        self._workers.run(tasks, share=True)
        return [
            [
                np.concatenate([parts[start][output] for start in sorted(parts)], batch_axis)
                for output, batch_axis in enumerate((1, 0, 1))
            ]
            for parts in outputs
        ]

    def _contexts(self, jobs: Sequence[Job], summaries: _ByTurn) -> np.ndarray:
        inputs = context_inputs([job.turns for job in jobs], summaries, self._manifest.max_turns)
        return self._sessions.run("context", inputs)[0]

    def _accumulate(self, blocks: list[Block], matched: _ByTurn, contexts: np.ndarray) -> list[np.ndarray]:
        sizes, first = [len(block.places) for block in blocks], matched[0][0]
        starts = list(accumulate(sizes, initial=0))
        matches = np.zeros((starts[-1], self._manifest.max_turns, first.shape[1]), first.dtype)
        for (start, end), vectors in zip(pairwise(starts), matched, strict=True):
            for turn, vector in enumerate(vectors):
                matches[start:end, turn] = vector
        replies = np.concatenate([block.summaries for block in blocks])
        owners, logits = np.arange(len(blocks)).repeat(sizes), np.empty(starts[-1], np.float32)

        def run(rows: slice) -> None:
            inputs = {"matches": matches[rows], "reply_summaries": replies[rows], "owners": owners[rows]}
            (logits[rows],) = self._sessions.run("accumulate", inputs | {"contexts": contexts})

        runs = max(min(self._workers.threads, len(logits) // _ROWS_TO_SHARE), -(-len(logits) // _ROWS_PER_RUN))
        size = -(-len(logits) // runs)
        tasks = [partial(run, slice(start, start + size)) for start in range(0, len(logits), size)]
        self._workers.run(tasks, share=True)
        return [logits[start + block.places] for start, block in zip(starts, blocks, strict=False)]
