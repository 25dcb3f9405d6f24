"""A pool's accuracy, and its silence on conversations from elsewhere."""

from pathlib import Path

import numpy as np
import typer

from matcher.cli.opening import open_pool
from matcher.data.sources import Source
from matcher.evaluation.metrics import calibration_error
from matcher.evaluation.pools import chat_trials, run_trials


def main(pool: str, chats: Path, elsewhere: Path, strategy: str = "combined") -> None:
    """CHATS are unseen chats of the pool's own kind. ELSEWHERE holds groups on another subject."""
    with open_pool(pool, None, "auto") as opened:
        trials = chat_trials(opened, Source(chats).chats(), {})
        results = run_trials(opened, trials, {}, strategy)
        retrieved, ranked, chance = np.array([(r.retrieved, r.ranked, r.probability) for r in results]).T
        own = np.array([bool(trial.right) for trial in trials])
        threshold = float(np.median(chance[own]))
        silent = [not opened.reply(g.messages, min_probability=threshold, strategy=strategy) for g in Source(elsewhere)]
    print(f"{own.sum()} of {len(own)} turns have their reply in the pool")
    for name, places in (("retrieval alone", retrieved), ("after ranking", ranked)):
        print(f"{name}: first {(places[own] < 1).mean():.3f}, in the first three {(places[own] < 3).mean():.3f}")
    print(f"at {threshold:.2f}, which answers half: {(ranked[own & (chance >= threshold)] == 0).mean():.3f} are right")
    print(f"and {np.mean(silent):.3f} of conversations from elsewhere get no reply")
    print(f"calibration error of the first reply, all turns: {calibration_error(chance, 1.0 * (ranked == 0)):.3f}")


if __name__ == "__main__":
    typer.run(main)
