"""What the hybrid's sequential score earns, against wrong replies of four kinds."""

import random
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from matcher.cli.output import print_table
from matcher.data.records import Group
from matcher.data.sampling import right_replies, sample_groups
from matcher.data.sources import Source
from matcher.evaluation.ranking import metric_table
from matcher.export.weights import load_network
from matcher.runtime.folder import STARTER, TOKENIZER, ModelFolder
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.dataset.corpus import validation_corpus
from matcher.training.dataset.hard_negatives import HardNegatives
from matcher.training.loop.validation import part_scores


def groups_by_kind(chats: Source, count: int) -> dict[str, list[Group]]:
    examples, misses, rng = list(right_replies(chats)), HardNegatives(), random.Random(0)
    replies = defaultdict(list)
    for chat, _, reply in examples:
        replies[chat].append(reply)
    kinds = defaultdict(list, {"other chats": sample_groups(examples, examples, 0)})
    for chat, turns, reply in examples:
        said = [turn.text for turn in turns]
        wrong_replies = {
            "later in the chat": [text for text in replies[chat] if text not in said],
            "the last ten messages": said[-10:],
            "a changed detail": [misses.wrong_detail(turns, reply)],
        }
        for kind, texts in wrong_replies.items():
            if wrong := [text for text in dict.fromkeys(texts) if text and text.casefold() != reply.casefold()]:
                kinds[kind].append(Group(turns, (reply, *wrong), (1,) + (0,) * len(wrong)))
    return {kind: rng.sample(groups, min(count, len(groups))) for kind, groups in kinds.items()}


def main(chats: Path, model: Path = STARTER, groups: int = 1500) -> None:
    """The share of right replies that come first, with the model's own blend, as one part after another is left out."""
    folder = ModelFolder.read(model)
    network = load_network(folder)
    tokenizer = TextTokenizer(folder.files[TOKENIZER].decode(), network.config.max_tokens)
    blend, rows = network.get_buffer("blend").numpy(), []
    kinds = groups_by_kind(Source(chats), groups)
    corpora = {kind: validation_corpus(kinds[kind], tokenizer, network.config.max_turns) for kind in kinds}
    whole = {kind: part_scores(network, corpus) for kind, corpus in corpora.items()}
    network.config = replace(network.config, ablation="no-sequential")
    for kind, corpus in corpora.items():
        scores = whole[kind] @ blend, part_scores(network, corpus) @ blend, whole[kind][:, :2] @ blend[:2]
        hits = (metric_table(kinds[kind], np.split(values, corpus.starts[1:-1]))[:, 0].mean() for values in scores)
        rows.append((kind, len(corpus), *hits))
    print_table(("wrong replies", "groups", "whole", "without the gain", "nor the penalty"), rows)


if __name__ == "__main__":
    typer.run(main)
