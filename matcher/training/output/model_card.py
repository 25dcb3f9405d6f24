"""The README of a model folder."""

from matcher.runtime.folder import Manifest

_KEPT = "**These are the weights of {}, where training started.** The run below made them worse on validation."


def model_card(manifest: Manifest) -> str:
    facts = manifest.training
    shape = {name: value for name, value in manifest.network.items() if name not in ("transformer", "frozen")}
    settings = {name: value for name, value in (shape | facts["settings"]).items() if value is not None}
    sections = [
        f"# A reply matcher: {manifest.architecture}",
        f"Fingerprint `{manifest.fingerprint}`. Load this folder with `matcher.Matcher.load`, or give it to `--model`.",
        *([_KEPT.format(facts["kept"])] if facts["kept"] else []),
        "## Data",
        f"{', '.join(facts['data']) or 'Chats given in memory'}: {facts['replies']:,} replies. Training read "
        f"{facts['chats']:,} chats, and cut {facts['share_cut']:.1%} of messages to {manifest.max_tokens} tokens.",
        "## Settings",
        f"It trained for {facts['steps']:,} steps in {facts['seconds']:,.0f} seconds.",
        _table("Setting", settings),
        "## Validation",
        f"On {facts['groups']:,} groups. These also chose the weights, so test data will score a little lower.",
        _table("Metric", {name: f"{value:.3f}" for name, value in facts["validation"].items()}),
        f"TF-IDF's recall@1 on them is {facts['tfidf']['recall@1']:.3f}.",
    ]
    return "\n\n".join(sections) + "\n"


def _table(title: str, rows: dict[str, object]) -> str:
    return "\n".join([f"| {title} | Value |", "|---|---|", *(f"| {name} | {value} |" for name, value in rows.items())])
