"""The default architecture. Its logit is a blend of three scores:

vector      the cosine of one vector for the conversation and one for the reply
overlap     tokens that the reply shares with each turn, weighted by rarity, role and age
sequential  a gain for being on a turn's topic, less penalties for repeating a turn and for saying nothing
"""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from matcher.models.alignment import Alignment
from matcher.models.config import NetworkConfig
from matcher.models.encoders import ConvolutionEncoder, GruEncoder, Tokens, TransformerEncoder
from matcher.models.gru import Gru
from matcher.models.network import Encoded, Network
from matcher.models.padding import ages, last_state, places_of, unflatten, unit, weighted_sum
from matcher.models.registry import register
from matcher.models.sequential import MAX_TERMS, SequentialTerms, sequential_score

# Adam moves all weights at one rate. The few that scale whole scores are multiplied by this, so they learn faster.
_RATE_FACTOR = 5.0


class Conversation(NamedTuple):
    """A context, unpacked."""

    vector: Tensor  # [G, vector]
    mask: Tensor  # [G, T]
    overlap_weights: Tensor  # [G, T]
    keys: Tensor  # [G, T, width]: what the sequential score compares with a reply's key
    terms: Tensor  # [G, T, width]: what else that score needs of each turn


class ReplySummary(NamedTuple):
    """A reply's summary, unpacked."""

    vector: Tensor  # [N, vector]
    key: Tensor  # [N, width]
    terms: Tensor  # [N, width]


@register("hybrid")
class Hybrid(Network):
    ablations = ("no-sequential",)
    # It learns more in the same time when it is narrower than the papers' models.
    defaults: ClassVar = {"embedding_size": 128, "hidden_size": 128, "revision": 3, "convolutions": 2}
    batch_size = 200
    objective = "in-batch"
    takes_pretrained = True
    part_names = ("vector", "overlap", "sequential")
    reply_piece = 10
    blend: Tensor

    def __init__(self, config: NetworkConfig, dropout: float = 0.0) -> None:
        super().__init__(config)
        from_words = ConvolutionEncoder if config.convolutions else GruEncoder
        self.encoder = TransformerEncoder(config.transformer) if config.transformer else from_words(config, dropout)
        states, hidden = self.encoder.hidden_size, config.hidden_size
        self.vector_size = states if config.transformer else config.embedding_size
        self.dropout = nn.Dropout(dropout)
        self.alignment = self._alignment()

        self.as_turn = nn.Linear(2 * states, hidden)
        self.as_reply = nn.Linear(2 * states, self.vector_size)
        self.speaker = nn.Embedding(3, hidden)
        self.turn_gru = Gru(hidden, hidden)
        self.as_context = nn.Linear(hidden, self.vector_size)
        self.log_scale = nn.Parameter(torch.zeros(1))
        # For each speaker and age: the turn's weight in the topic, and in the overlap.
        self.log_weights = nn.Embedding(3 * config.max_turns, 2)
        self.turn_gate = nn.Linear(hidden, 2)
        self.register_buffer("blend", torch.ones(len(self.part_names)))
        self.meaning: _SentenceEmbedding | None = None
        self._add_sequential_layers()

        nn.init.normal_(self.speaker.weight, std=0.3)
        zero(self.log_weights, self.turn_gate)
        if config.transformer or config.distilled:  # start from the pretrained vectors as they are
            zero(self.as_reply, self.as_context)

    def _alignment(self) -> Alignment:
        return Alignment(self.config.vocabulary_size, self.encoder.hidden_size)

    def _add_sequential_layers(self) -> None:
        states, hidden = self.encoder.hidden_size, self.config.hidden_size
        self.key_size, self.turn_terms = self.vector_size, len(MAX_TERMS)
        self.mixer = _Mixer(self.vector_size, 2 * states, hidden)
        # Stored weights are named after these two attributes.
        self.likeness = SequentialTerms(2 * states, hidden, judges_emptiness=self.config.revision > 2)
        self.meaning = _SentenceEmbedding(states, 2 * hidden, self.vector_size) if self.config.distilled else None

    @property
    def vector_weight(self) -> float:
        return float(self.blend[0])

    @property
    def has_sentence_embeddings(self) -> bool:
        return self.meaning is not None

    def set_blend(self, weights: list[float]) -> None:
        self.blend.copy_(torch.tensor(weights))

    def set_idf(self, idf: Tensor) -> None:
        self.alignment.idf.copy_(idf)

    def word_embeddings(self) -> Tensor:
        return self.get_parameter("encoder.embedding.weight")

    def init_from(self, other: Network, new_words: list[list[int]]) -> None:
        """From the first revision, the vector score and the overlap carry over, and the sequential score is new."""
        weights = self.state_dict()
        for name, stored in other.state_dict().items():
            if name in weights and name != "blend":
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
        """What a message is about, as a unit vector. With a teacher, it is the message's sentence embedding."""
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
            topic = topic.detach()  # the reply loss must not move the sentence embedding
        pooled = self.dropout(self.mixer(topic, pooled))
        reply = [unit(topic + self.as_reply(pooled)), topic, self.likeness.reply_terms(pooled, tokens.mask)]
        return torch.cat([topic, self.as_turn(pooled).to(dtype)], dim=1), torch.cat(reply, dim=1)

    def match(self, turns: Tensor, replies: Tensor) -> Tensor:
        return self.alignment(turns, replies)

    def context(self, turn_summaries: Tensor, speakers: Tensor) -> Tensor:
        return torch.cat([part.flatten(1) for part in self.read(turn_summaries, speakers)], dim=1)

    def read(self, turn_summaries: Tensor, speakers: Tensor) -> Conversation:
        topics, mask = turn_summaries[..., : self.vector_size], (speakers > 0).to(turn_summaries.dtype)
        _, states, places, weights = self._read_turns(turn_summaries, speakers)
        topic = unit(weighted_sum(weights[..., 0], topics).to(mask.dtype))
        vector = unit(topic + self.as_context(self.dropout(last_state(states, mask))))
        return Conversation(vector * self.scale(), mask, weights[..., 1], *self._by_turn(topics, states, places, mask))

    def _read_turns(self, turn_summaries: Tensor, speakers: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The turn GRU's inputs and states, each turn's place, and its weights in the topic and in the overlap."""
        mask = (speakers > 0).to(turn_summaries.dtype)
        age = ages(mask)
        places = places_of(speakers, age, self.config.max_turns)
        inputs = turn_summaries[..., self.vector_size :] + self.speaker(speakers)
        states = self.turn_gru(inputs, mask)
        weights = self.place_weights(places, age) * torch.sigmoid(self.turn_gate(states)) * mask.unsqueeze(-1)
        return inputs, states, places, weights

    def _by_turn(self, topics: Tensor, states: Tensor, places: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The keys and terms of a `Conversation`."""
        return topics, self.likeness.turn_terms(states, mask)

    def place_weights(self, place: Tensor, age: Tensor) -> Tensor:
        """The most that a turn can weigh in the topic and in the overlap, on one more axis of two."""
        log_weights = self.log_weights(place)
        decay = 0.2 * age.to(log_weights.dtype).unsqueeze(-1)
        return torch.exp(_RATE_FACTOR * log_weights - decay) * log_weights.new_tensor([2, 16])

    def scale(self) -> Tensor:
        """What the vector score's cosine is multiplied by."""
        return 12 * torch.exp(_RATE_FACTOR * self.log_scale)

    def parts(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        row, reply = self._by_row(contexts, owners), self.unpack_replies(reply_summaries)
        vector = (row.vector * reply.vector).sum(dim=1)
        overlap = (row.overlap_weights * self.alignment.overlap(matches)).sum(dim=1)
        return torch.stack([vector, overlap, self.sequential(matches, row, reply)], dim=1)

    def sequential(self, matches: Tensor, row: Conversation, reply: ReplySummary) -> Tensor:
        cosines = row.keys @ reply.key.unsqueeze(2)  # each row is a conversation with one reply
        return sequential_score(cosines, row.terms, reply.terms.unsqueeze(1), self.gain_share)[:, 0]

    @property
    def gain_share(self) -> float:
        """The ablation keeps the penalties."""
        return float(self.config.ablation != "no-sequential")

    def accumulate(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        return self.weighted_parts(matches, reply_summaries, contexts, owners).sum(dim=1)

    def weighted_parts(self, matches: Tensor, reply_summaries: Tensor, contexts: Tensor, owners: Tensor) -> Tensor:
        return self.parts(matches, reply_summaries, contexts, owners) * self.blend

    def similarities(self, turns: Tensor, replies: Tensor) -> dict[str, Tensor]:
        return self.alignment.similarities(turns, replies)

    def word_similarities(self, ids: Tensor) -> dict[str, Tensor]:
        return self.alignment.word_similarities(self.encoder(ids))

    def trace_turns(self, turn_summaries: Tensor, speakers: Tensor) -> dict[str, Tensor]:
        inputs, states, _, weights = self._read_turns(turn_summaries, speakers)
        update, reset = self.turn_gru.gates(inputs, states)
        shares = weights[..., 0] / weights[..., 0].sum(dim=1, keepdim=True)
        return {"update_gates": update, "reset_gates": reset, "turn_weights": shares}

    def unpack_replies(self, reply_summaries: Tensor) -> ReplySummary:
        key_end = self.vector_size + self.key_size
        columns = slice(self.vector_size), slice(self.vector_size, key_end), slice(key_end, None)
        return ReplySummary(*(reply_summaries[:, part] for part in columns))

    def _by_row(self, contexts: Tensor, owners: Tensor) -> Conversation:
        turns = self.config.max_turns
        parts = contexts.split([self.vector_size, turns, turns, turns * self.key_size, turns * self.turn_terms], dim=1)
        by_turn = (unflatten(part, 1, (turns, -1)) for part in parts[3:])
        return Conversation(*(part.index_select(0, owners) for part in (*parts[:3], *by_turn)))


class _SentenceEmbedding(nn.Module):
    """A sentence encoder's vector, as a gated sum of embeddings that the tokens' states correct.

    A hidden layer lets words interact, which a sum cannot.
    """

    def __init__(self, state_size: int, hidden_size: int, size: int) -> None:
        super().__init__()
        self.gate, self.correction = nn.Linear(state_size, 1), nn.Linear(2 * state_size, size)
        self.inner, self.outer = nn.Linear(size + 2 * state_size, hidden_size), nn.Linear(hidden_size, size)
        zero(self.gate, self.correction, self.outer)

    def forward(self, rarity: Tensor, tokens: Tokens, pooled: Tensor) -> Tensor:
        weights = rarity * torch.sigmoid(self.gate(tokens.states)[..., 0])
        weights = weights / torch.sqrt((weights * weights).sum(dim=1, keepdim=True) + 1e-2)
        words = weighted_sum(weights, tokens.embedded).to(pooled.dtype)
        hidden = torch.relu(self.inner(torch.cat([4 * unit(words), pooled], dim=1)))
        return words + self.outer(hidden) + self.correction(pooled)


class _Mixer(nn.Module):
    """A residual layer through which a message's topic reaches its other features."""

    def __init__(self, topic_size: int, pooled_size: int, size: int) -> None:
        super().__init__()
        self.inner, self.outer = nn.Linear(topic_size + pooled_size, size), nn.Linear(size, pooled_size)
        zero(self.outer)

    def forward(self, topic: Tensor, pooled: Tensor) -> Tensor:
        return pooled + self.outer(torch.relu(self.inner(torch.cat([4 * topic, pooled], dim=1))))


def zero(*layers: nn.Module) -> None:
    for layer in layers:
        for weight in layer.parameters():
            nn.init.zeros_(weight)
