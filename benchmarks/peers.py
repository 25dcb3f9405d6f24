"""Accuracy and latency beside the usual alternatives. Each result is kept in OUT.json, so a second run adds to it."""

import json
import random
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import matplotlib.pyplot as plt
import numpy as np
import torch
import typer
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.baselines import MINILM, OnnxMiniLm
from matcher import Matcher
from matcher.data.records import Group
from matcher.data.sampling import right_replies
from matcher.data.sources import Source
from matcher.evaluation import ranking, speed
from matcher.evaluation.workloads import corpus_samples
from matcher.runtime.matcher import engine_of
from matcher.runtime.text.messages import Turn
from matcher.runtime.text.tfidf import TfIdf
from matcher.training.allocator import keep_freed_memory
from matcher.training.processes import Processes

app = typer.Typer()
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
mixed_precision = Processes(torch.device("cpu")).mixed_precision


def joined(turns: Sequence[Turn]) -> str:
    return " ".join(turn.text for turn in turns[-10:])


class BiEncoder:
    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(MINILM, truncation_side="left")
        self.model = AutoModel.from_pretrained(MINILM)

    def embed(self, texts: Sequence[str]) -> torch.Tensor:
        order, parts = np.argsort([len(text) for text in texts]), []
        for rows in np.array_split(order, -(-len(texts) // 16)):
            batch = self.tokenizer(
                [texts[at] for at in rows],
                padding=True,
                truncation=True,
                max_length=128,
                pad_to_multiple_of=8,
                return_tensors="pt",
            )
            with mixed_precision():
                parts.append((self.model(**batch).last_hidden_state * batch.attention_mask[..., None]).sum(dim=1))
        return torch.nn.functional.normalize(torch.cat(parts).float())[np.argsort(order)]

    def tune(self, data: Path, minutes: float) -> None:
        """In-batch negatives, with a rate that falls to zero at the end of the time."""
        examples, rng = list(right_replies(Source(data))), random.Random(0)
        optimizer, start = torch.optim.AdamW(self.model.parameters(), fused=True), time.monotonic()
        while (spent := (time.monotonic() - start) / (60 * minutes)) < 1:
            optimizer.param_groups[0]["lr"] = 1e-4 * min(20 * spent, 1 - spent)
            batch = list({example.reply: example for example in rng.sample(examples, 32)}.values())
            logits = 20 * self.embed([joined(e.turns) for e in batch]) @ self.embed([e.reply for e in batch]).T
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, torch.arange(len(batch))).backward()
            optimizer.step()

    @torch.no_grad()
    def scores(self, groups: Sequence[Group]) -> list[np.ndarray]:
        texts = {text: at for at, text in enumerate({text for group in groups for text in group.candidates})}
        replies, contexts = self.embed(list(texts)), self.embed([joined(group.turns) for group in groups])
        return [
            (replies[[texts[t] for t in g.candidates]] @ own).numpy() for g, own in zip(groups, contexts, strict=True)
        ]


def cross_encoder() -> Callable[[str, Sequence[str]], np.ndarray]:
    tokenizer = AutoTokenizer.from_pretrained(CROSS_ENCODER, truncation_side="left")
    model = AutoModelForSequenceClassification.from_pretrained(CROSS_ENCODER)

    @torch.inference_mode()
    def score(context: str, candidates: Sequence[str]) -> np.ndarray:
        options = {"padding": True, "truncation": True, "max_length": 160, "pad_to_multiple_of": 16}
        with mixed_precision():
            logits = model(
                **tokenizer([context] * len(candidates), list(candidates), return_tensors="pt", **options)
            ).logits
        return logits[:, 0].float().numpy()

    return score


def record(out: Path, name: str, **figures: object) -> None:
    file = out.with_suffix(".json")
    results = json.loads(file.read_text()) if file.exists() else {}
    file.write_text(json.dumps(results | {name: results.get(name, {}) | figures}, indent=1))
    print(name, figures, flush=True)


@app.command()
def accuracy(
    data: Path, test: Path, out: Path, model: list[Path] | None = None, minutes: float = 5, groups: int = 1000
) -> None:
    """R10@1 on TEST's first groups. MiniLM is tuned on DATA for as long as each --model was trained."""
    keep_freed_memory()
    own, encoder, cross = ranking.read_groups(Source(test))[:groups], BiEncoder(), cross_encoder()

    def keep(name: str, scores: list[np.ndarray]) -> None:
        record(out, name, recall=round(ranking.metric_table(own, scores)[:, 0].mean(), 3))

    for path in model or ():
        keep(path.name, ranking.measure(engine_of(Matcher.load(path)), own).scores)
    keep("TF-IDF", ranking.tfidf_scores(own))
    keep("MiniLM", encoder.scores(own))
    encoder.tune(data, minutes)
    keep("MiniLM, fine-tuned", encoder.scores(own))
    keep("ms-marco cross-encoder", [cross(joined(group.turns), group.candidates) for group in own])


@app.command()
def latency(data: Path, out: Path, model: list[Path] | None = None) -> None:
    """10 turns × 100 candidates, cold and warm. Run it on an idle machine."""
    samples, minilm, cross = corpus_samples(Source(data)), OnnxMiniLm(), cross_encoder()
    tfidf, known = TfIdf(text for sample in samples for text in sample.candidates), minilm.embed(samples[0].candidates)

    def ms(call: Callable[..., object], count: int = 20) -> float:
        return round(1000 * median(speed.timed(partial(call, sample)) for sample in samples[:count]), 2)

    for path in model or ():
        figures = {case: speed.measure(Matcher.load(path), samples, case, 1).p50_ms for case in ("cold", "warm")}
        record(out, path.name, ours=True, **{case: round(value, 2) for case, value in figures.items()})
    record(out, "TF-IDF", cold=ms(lambda sample: tfidf.score(sample.messages, sample.candidates)))
    both = {"cold": ms(minilm.score), "warm": ms(partial(minilm.score, known=known))}
    for name in ("MiniLM", "MiniLM, fine-tuned"):  # tuning changes no shape
        record(out, name, **both)
    record(
        out, "ms-marco cross-encoder", cold=ms(lambda sample: cross(" ".join(sample.messages), sample.candidates), 3)
    )


@app.command()
def plot(picture: Path, outs: list[Path]) -> None:
    """Draw one panel for each OUT.json, titled with its name."""
    figure, panels = plt.subplots(len(outs), figsize=(9, 3.4 * len(outs)), layout="constrained", squeeze=False)
    for out, panel in zip(outs, panels.flat, strict=True):
        for name, own in json.loads(out.with_suffix(".json").read_text()).items():
            colour, cold, recall = "#1d4ed8" if own.get("ours") else "#b45309", own["cold"], own["recall"]
            panel.plot([own.get("warm", cold), cold], [recall] * 2, "-o", color=colour, markerfacecolor="white")
            panel.plot(cold, recall, "o", color=colour)
            # The quick are named on the left and the slow on the right, so that close results stay legible.
            on_left = own.get("ours") or cold < 100
            x, offset, side = (own.get("warm", cold), -7, "right") if on_left else (cold, 7, "left")
            label = f"{name} {recall:.3f}"
            panel.annotate(label, (x, recall), (offset, -3), textcoords="offset points", color=colour, ha=side)
        panel.set(xscale="log", ylabel="R10@1", title=out.stem, xlim=(0.5, 300_000))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.grid(alpha=0.25)
    figure.supxlabel("Milliseconds for 10 turns × 100 candidates (open: seen before; filled: all new)", size="medium")
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    app()
