"""The default architecture. Its logit is a blend of three scores:

vector      the cosine of one vector for the conversation and one for the reply
overlap     tokens that the reply shares with each turn, weighted by rarity, role and age
sequential  a GRU over each turn's match with the reply, as in SMN, less a penalty for repeating a turn
"""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from matcher.models.accumulation import Accumulation, Dynamic
from matcher.models.alignment import Alignment
from matcher.models.config import NetworkConfig
from matcher.models.encoders import GruEncoder, Tokens, TransformerEncoder
from matcher.models.gru import Gru
from matcher.models.masking import ages, last_state, unflatten, unit, weighted_sum
from matcher.models.network import Encoded, Network, SparseForm
from matcher.models.registry import register
from matcher.models.repetition import KEY_SIZE, LEVELS, Repetition, likeness_levels
from matcher.models.soft_alignment import SoftAlignment
from matcher.models.sparse_hybrid import SparseHybrid

# Adam moves every weight at one pace. The few that scale whole scores must move faster than the rest.
_PACE = 5.0


class Conversation(NamedTuple):
    """A context, unpacked. The first revision has no penalty for repeats, and so lacks the last two."""

    vector: Tensor  # [G, vector]
    mask: Tensor  # [G, T]
    overlap_weights: Tensor  # [G, T]
    queries: Tensor  # [G, T, match]: what each turn looks for in a reply
    offsets: Tensor  # [G, T, match]: who spoke, and when
    repeat_keys: Tensor | None = None  # [G, T, KEY_SIZE]
    repeat_weights: Tensor | None = None  # [G, T, LEVELS]


class ReplySummary(NamedTuple):
    """A reply's summary, unpacked."""

    vector: Tensor  # [N, vector]
    key: Tensor  # [N, match]: what it offers to a turn's query
    repeat_key: Tensor | None = None  # [N, KEY_SIZE]
    repeat_share: Tensor | None = None  # [N, 1]
    blank_penalty: Tensor | None = None  # [N, 1]


@register("hybrid")
class Hybrid(Network):
    ablations = ("no-sequential",)
    # It learns more in the same time when it is narrower than the papers' models.
    defaults: ClassVar = {"embedding_size": 128, "hidden_size": 128, "match_size": 32, "revision": 2}
    batch_size = 200
    objective = "in-batch"
    takes_pretrained = True
    part_names = ("vector", "overlap", "sequential")
    reply_piece = 10
    blend: Tensor

    def __init__(self, config: NetworkConfig, dropout: float = 0.0) -> None:
        super().__init__(config)
        self.encoder = TransformerEncoder(config.transformer) if config.transformer else GruEncoder(config, dropout)
        states, hidden, match = self.encoder.hidden_size, config.hidden_size, config.match_size
        self.vector_size = states if config.transformer else config.embedding_size
        self.dropout = nn.Dropout(dropout)
        first_revision = config.revision == 1
        self.alignment = (
            SoftAlignment(config.vocabulary_size, self.encoder.embedding_size, states)
            if first_revision
            else Alignment(config.vocabulary_size, states)
        )

        self.as_turn = nn.Linear(2 * states, hidden)
        self.as_reply = nn.Linear(2 * states, self.vector_size)
        self.speaker = nn.Embedding(3, hidden)
        self.turn_gru = Gru(hidden, hidden)
        self.as_context = nn.Linear(hidden, self.vector_size)
        self.log_scale = nn.Parameter(torch.zeros(1))
        # For each speaker and age: the turn's weight in the topic, and in the overlap.
        self.log_weights = nn.Embedding(3 * config.max_turns, 2)
        self.turn_gate = nn.Linear(hidden, 2)

        self.from_match = nn.Linear(self.alignment.features + (0 if first_revision else LEVELS), match, bias=False)
        self.query = nn.Linear(hidden, match)
        self.key = nn.Linear(2 * states, match)
        self.place = nn.Embedding(3 * config.max_turns, match)
        self.accumulation = Accumulation(match, Dynamic(match))
        self.register_buffer("blend", torch.ones(len(self.part_names)))

        self.mixer = None if first_revision else _Mixer(self.vector_size, 2 * states, hidden)
        self.repetition = None if first_revision else Repetition(self.vector_size, 2 * states, hidden)
        self.meaning = _Meaning(states, self.vector_size) if config.distilled else None

        nn.init.normal_(self.speaker.weight, std=0.3)
        nn.init.normal_(self.place.weight, std=0.1)
        _zero(self.log_weights, self.turn_gate, self.accumulation.output)
        if config.transformer or config.distilled:  # start from the pretrained vectors as they are
            _zero(self.as_reply, self.as_context)

    @property
    def vector_weight(self) -> float:
        return float(self.blend[0])

    @property
    def has_meanings(self) -> bool:
        return self.meaning is not None

    @property
    def penalises_repeats(self) -> bool:
        return self.repetition is not None

    def sparse_form(self) -> SparseForm | None:
        return None if self.config.revision == 1 else SparseHybrid(self)

    def set_blend(self, weights: list[float]) -> None:
        self.blend.copy_(torch.tensor(weights))

    def set_idf(self, idf: Tensor) -> None:
        self.alignment.idf.copy_(idf)

    def word_embeddings(self) -> Tensor:
        return self.get_parameter("encoder.embedding.weight")

    def take_weights(self, other: Network, new_words: list[list[int]]) -> None:
        """From the first revision, the vector score and the overlap carry over, and the turn GRU starts again."""
        weights, relearned = self.state_dict(), ["blend"]
        if other.config.revision < self.config.revision:
            relearned += ["from_match", "accumulation"]
        for name, stored in other.state_dict().items():
            if name in weights and name.partition(".")[0] not in relearned:
                weights[name][: len(stored)] = stored[: len(weights[name])]
        for token, spelling in enumerate(new_words, other.config.vocabulary_size):
            self.word_embeddings()[token] = self.word_embeddings()[spelling].sum(dim=0) / len(spelling) ** 0.5
            self.alignment.idf[token] = self.alignment.idf[spelling].max()
        self.alignment.make_codes_distinct(other.config.vocabulary_size)

    def encode(self, ids: Tensor) -> Encoded:
        tokens = self.encoder(ids)
        as_turn, as_reply = self.alignment.encode(ids, tokens)
        turn_summary, reply_summary = self.summarize(ids, tokens)
        return Encoded(as_turn, turn_summary, as_reply, reply_summary)

    def topic(self, ids: Tensor, tokens: Tokens, pooled: Tensor) -> Tensor:
        """What a message is about, as a unit vector. With a teacher, it is the message's meaning."""
        if tokens.sentence is not None:
            return unit(tokens.sentence.to(pooled.dtype))
        rarity = self.alignment.rarity(ids, tokens.mask)
        topic = self.meaning(rarity, tokens, pooled) if self.meaning else weighted_sum(rarity, tokens.embedded)
        return unit(topic.to(pooled.dtype))

    def summarize(self, ids: Tensor, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """A message as a turn (its topic, then its features) and as a reply (see `ReplySummary`)."""
        pooled = tokens.pooled()
        topic, dtype = self.topic(ids, tokens, pooled), pooled.dtype
        if self.meaning:
            topic = topic.detach()  # only the teacher says what a message means
        pooled = self.dropout(self.mixer(topic, pooled) if self.mixer else pooled)
        reply = [unit(topic + self.as_reply(pooled)), self.key(pooled).to(dtype)]
        if self.repetition:
            reply += [self.repetition.key(topic), self.repetition.reply_terms(pooled, tokens.mask)]
        return torch.cat([topic, self.as_turn(pooled).to(dtype)], dim=1), torch.cat(reply, dim=1)

    def match(self, turns: Tensor, replies: Tensor) -> Tensor:
        return self.alignment(turns, replies)

    def context(self, turn_summaries: Tensor, speakers: Tensor) -> Tensor:
        return torch.cat([part.flatten(1) for part in self.read(turn_summaries, speakers) if part is not None], dim=1)

    def read(self, turn_summaries: Tensor, speakers: Tensor) -> Conversation:
        topics, features = turn_summaries.split([self.vector_size, self.config.hidden_size], dim=2)
        mask = (speakers > 0).to(topics.dtype)
        age = ages(mask)
        place = speakers * self.config.max_turns + age
        states = self.turn_gru(features + self.speaker(speakers), mask)
        weights = self.place_weights(place, age) * torch.sigmoid(self.turn_gate(states)) * mask.unsqueeze(-1)
        topic = unit(weighted_sum(weights[..., 0], topics).to(mask.dtype))
        vector = unit(topic + self.as_context(self.dropout(last_state(states, mask))))
        repeats = (self.repetition.key(topics), self.repetition.turn_weights(states, mask)) if self.repetition else ()
        return Conversation(
            vector * self.scale(),
            mask,
            weights[..., 1],
            self.query(states).to(mask.dtype),
            self.place(place),
            *repeats,
        )

    def place_weights(self, place: Tensor, age: Tensor) -> Tensor:
        """The most that a turn can weigh in the topic and in the overlap, on one more axis of two."""
        log_weights = self.log_weights(place)
        decay = 0.2 * age.to(log_weights.dtype).unsqueeze(-1)
        return torch.exp(_PACE * log_weights - decay) * log_weights.new_tensor([2, 16])

    def scale(self) -> Tensor:
        """What the vector score's cosine is multiplied by."""
        return 12 * torch.exp(_PACE * self.log_scale)

    def parts(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        row, reply = self._by_row(contexts, owners), self.unpack_replies(reply_summaries)
        vector = (row.vector * reply.vector).sum(dim=1)
        overlap = (row.overlap_weights * self.alignment.overlap(matches)).sum(dim=1)
        matches, penalty = _with_repeats(matches, row, reply)
        return torch.stack([vector, overlap, self.sequential(matches, row, reply.key) - penalty], dim=1)

    def sequential(self, matches: Tensor, row: Conversation, keys: Tensor) -> Tensor:
        """The turn GRU's score [N], from matching vectors that end in the levels of likeness."""
        if self.config.ablation == "no-sequential":
            return torch.zeros_like(keys[:, 0])
        return self.accumulation(self._steps(matches, row, keys), row.offsets, row.mask).to(keys.dtype)

    def accumulate(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        return self.weighted_parts(matches, reply_summaries, contexts, owners).sum(dim=1)

    def weighted_parts(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        return self.parts(matches, reply_summaries, contexts, owners) * self.blend

    def similarities(self, turns: Tensor, replies: Tensor) -> dict[str, Tensor]:
        return self.alignment.similarities(turns, replies)

    def word_similarities(self, ids: Tensor) -> dict[str, Tensor]:
        return self.alignment.word_similarities(self.encoder(ids))

    def trace(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> dict[str, Tensor]:
        row, reply = self._by_row(contexts, owners), self.unpack_replies(reply_summaries)
        steps = self._steps(_with_repeats(matches, row, reply)[0], row, reply.key)
        return self.accumulation.trace(steps, row.offsets, row.mask)

    def unpack_replies(self, reply_summaries: Tensor) -> ReplySummary:
        sizes = [self.vector_size, self.config.match_size, *((KEY_SIZE, 1, 1) if self.repetition else ())]
        return ReplySummary(*reply_summaries.split(sizes, dim=1))

    def _by_row(self, contexts: Tensor, owners: Tensor) -> Conversation:
        turns, match = self.config.max_turns, self.config.match_size
        widths = [match, match, *((KEY_SIZE, LEVELS) if self.repetition else ())]
        parts = contexts.split([self.vector_size, turns, turns, *(turns * width for width in widths)], dim=1)
        by_turn = (unflatten(part, 1, (turns, -1)) for part in parts[3:])
        return Conversation(*(part.index_select(0, owners) for part in (*parts[:3], *by_turn)))

    def _steps(self, matches: Tensor, row: Conversation, keys: Tensor) -> Tensor:
        """What the turn GRU reads, [N, T, match]: the words' match, the whole messages' match, and the turn's place."""
        return torch.tanh(self.from_match(4 * matches) + row.queries * keys.unsqueeze(1) + row.offsets)


class _Meaning(nn.Module):
    """A sentence encoder's vector, as a gated sum of embeddings that the GRU's states correct."""

    def __init__(self, state_size: int, size: int) -> None:
        super().__init__()
        self.gate, self.correction = nn.Linear(state_size, 1), nn.Linear(2 * state_size, size)
        _zero(self)

    def forward(self, rarity: Tensor, tokens: Tokens, pooled: Tensor) -> Tensor:
        weights = rarity * torch.sigmoid(self.gate(tokens.states)[..., 0])
        weights = weights / torch.sqrt((weights * weights).sum(dim=1, keepdim=True) + 1e-2)
        return weighted_sum(weights, tokens.embedded) + self.correction(pooled)


class _Mixer(nn.Module):
    """A residual layer through which a message's topic reaches its other features."""

    def __init__(self, topic_size: int, pooled_size: int, size: int) -> None:
        super().__init__()
        self.inner, self.outer = nn.Linear(topic_size + pooled_size, size), nn.Linear(size, pooled_size)
        _zero(self.outer)

    def forward(self, topic: Tensor, pooled: Tensor) -> Tensor:
        return pooled + self.outer(torch.relu(self.inner(torch.cat([4 * topic, pooled], dim=1))))


def _with_repeats(matches: Tensor, row: Conversation, reply: ReplySummary) -> tuple[Tensor, Tensor | float]:
    """The matching vectors with each turn's levels of likeness to the reply, and the penalty [N]."""
    if row.repeat_keys is None or row.repeat_weights is None:
        return matches, 0.0
    assert reply.repeat_key is not None and reply.repeat_share is not None and reply.blank_penalty is not None
    levels = likeness_levels((row.repeat_keys * reply.repeat_key.unsqueeze(1)).sum(dim=2))  # [N, T, LEVELS]
    penalty = reply.repeat_share * (levels * row.repeat_weights).flatten(1).sum(dim=1, keepdim=True)
    return torch.cat([matches, levels], dim=2), (penalty + reply.blank_penalty)[:, 0]


def _zero(*layers: nn.Module) -> None:
    for layer in layers:
        for weight in layer.parameters():
            nn.init.zeros_(weight)
