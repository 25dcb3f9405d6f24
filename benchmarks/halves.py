"""What each of the hybrid's scores earns, on random wrong replies and on the hardest that retrieval finds."""

from pathlib import Path

import numpy as np
import typer

from matcher import Matcher
from matcher.cli.output import print_table
from matcher.data.records import Group
from matcher.data.sampling import right_replies
from matcher.data.sources import Source
from matcher.evaluation.ranking import metric_table, read_groups
from matcher.export.weights import load_network
from matcher.models.hybrid import PARTS
from matcher.runtime.engine import Engine
from matcher.runtime.matcher import engine_of
from matcher.training.corpus import validation_corpus
from matcher.training.validation import judge, part_scores

SUBSETS = ([0, 1, 2], [0, 1], [0], [1, 2], [1])


def hardened(engine: Engine, groups: list[Group]) -> list[Group]:
    """Each right reply, with the 19 other candidates of the whole file that have the highest vector score."""
    texts = list(dict.fromkeys(text for group in groups for text in group.candidates))
    vectors, hard = engine.vectors(texts, "reply"), []
    for _, turns, reply in right_replies(groups):
        nearest = (texts[at] for at in np.argsort(-(vectors @ engine.conversation_vectors(turns)[0]))[:20])
        hard.append(Group(turns, (reply, *[text for text in nearest if text != reply][:19]), (1,) + (0,) * 19))
    return hard


def main(valid: Path, test: Path, model: Path | None = None) -> None:
    """Each subset of the scores is blended anew on VALID's random groups, and measured on TEST."""
    engine = engine_of(Matcher.load(model, device="cpu"))
    network, groups = load_network(engine.folder), read_groups(Source(test))
    sets = read_groups(Source(valid)), groups, hardened(engine, groups)
    corpora = [validation_corpus(own, engine.tokenizer, engine.manifest.max_turns) for own in sets]
    parts = [part_scores(network, corpus) for corpus in corpora]
    rows, whole = [], {}
    for subset in SUBSETS:
        blend, row = judge(parts[0][:, subset], corpora[0]).blend, [" + ".join(PARTS[at] for at in subset)]
        for at in (1, 2):
            hits = metric_table(sets[at], np.split(parts[at][:, subset] @ blend, corpora[at].starts[1:-1]))[:, 0]
            change = hits - whole.setdefault(at, hits)
            row.append(f"{hits.mean():.3f} ({change.mean():+.3f} ± {1.96 * change.std() / len(hits) ** 0.5:.3f})")
        rows.append(row)
    print_table(("scores", "R10@1, random", "R20@1, hard"), rows)


if __name__ == "__main__":
    typer.run(main)
