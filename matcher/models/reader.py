"""The network that reads a conversation's matches with an FAQ, and chooses a reply or silence.

As in SMN, each turn is matched with each reply, and a GRU accumulates the matches. A reply enters only through its
matches, so one set of weights serves any pool. B is the batch, R the replies, T the passages, and W their words.

Beside the network stands a linear model of the main matches. It knows nothing of conversations, but holds up better on
pools unlike those of training. So the order of the replies moves towards the linear one's.
"""

import torch
from torch import Tensor, nn

from matcher.runtime.pool.faq.inputs import (
    HAS_SENTENCES,
    IS_LAST_TURN,
    IS_NEGATED,
    MATCHES,
    PASSAGE_FACTS,
    WORD_FACTS,
    WORD_MATCHES,
)
from matcher.runtime.pool.faq.matching import BAG, COSINE, OVERLAP, REGRESSION, SPELLING, TEXT_COSINE

_NEVER = -1e4
_WORD, _CONTEXT, _GATES, _ACT = 24, 32, 5, 16
_DIRECT = [REGRESSION, COSINE, SPELLING, BAG]  # the matches that also reach the logit by a straight path
# Each pair is for any conversation, and for one short message with no negation, which leaves the network little to add.
# They were chosen on validation.
_SHRINK = 0.4, 0.7  # the share of a disagreement that goes to the linear model
_PRIOR = 0.3, 0.0  # added to the log odds, since the last stage of training has more silence than life has
_MOST_SHIFT = 3.0  # by which the linear model moves a logit


class Linear(nn.Module):
    """Log odds against silence, [B, R], from each reply's matches and from the best of all."""

    def __init__(self) -> None:
        super().__init__()
        self.own = nn.Parameter(torch.tensor([3.0, 1.5, 0.6, 0, 0, 0, -1.0]))
        self.silence = nn.Parameter(torch.tensor([-0.7, 0.9, 0, 0, 0, 0, 0]))
        self.pool = nn.Parameter(torch.zeros(PASSAGE_FACTS))
        self.bias = nn.Parameter(torch.tensor(1.5))

    def forward(self, matches: Tensor, passage_facts: Tensor, is_reply: Tensor) -> Tensor:
        own = matches[..., [*_DIRECT, TEXT_COSINE, OVERLAP]]
        own = torch.cat([own, own[..., :1].clamp(0, 1) ** 2], dim=2)  # which lets the regression level off
        silence = (own * is_reply).amax(dim=1) @ self.silence + passage_facts @ self.pool + self.bias
        return 4 * (own @ self.own - silence[:, None])  # the factor lets these few weights learn as fast as the others


class Reader(nn.Module):
    def __init__(self, word_size: int, width: int = 56, dropout: float = 0.2) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.word = nn.Linear(word_size, _WORD, bias=False)
        self.near = nn.Conv1d(_WORD + WORD_FACTS, _CONTEXT, 3, padding=1)
        self.far = nn.Conv1d(_CONTEXT, _CONTEXT, 3, padding=2, dilation=2)
        self.act = nn.Linear(2 * _CONTEXT, _ACT)
        self.word_gates = nn.Linear(_CONTEXT + WORD_FACTS + WORD_MATCHES, _GATES)

        self.match = nn.Linear(MATCHES + _GATES * (WORD_MATCHES + 1) + 3, width)
        self.passage = nn.Linear(PASSAGE_FACTS + _ACT, width)
        self.flow = nn.GRU(2 * width, width // 2, batch_first=True, bidirectional=True)
        self.in_flow = nn.Linear(2 * width, width)
        self.remix = nn.Linear(width, width, bias=False)
        self.accumulate = nn.GRU(width, width // 2, batch_first=True, bidirectional=True)
        self.turn_gate, self.reply_gate = nn.Linear(width, 1), nn.Linear(width, 1)

        self.summary = nn.Linear(2 * width + len(_DIRECT), width)
        self.rivals = nn.Linear(2 * width, width)
        self.compare = nn.Linear(width, width, bias=False)
        self.logit, self.silence = nn.Linear(width, 1), nn.Linear(width, 1)
        self.linear = Linear()
        self.direct = nn.Parameter(torch.tensor([6.0, 4.0, 2.0, 1.0]))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Each reply's log odds against silence [B, R], and each passage's weight for each reply [B, R, T]."""
        by_network, by_linear, weights = self.both(*inputs)
        facts = inputs[2]
        is_plain = facts[..., IS_LAST_TURN] * (1 - facts[..., IS_NEGATED]) * (1 - facts[..., HAS_SENTENCES])
        shrink, prior = (usual + (plain - usual) * is_plain.amin(1, True) for usual, plain in (_SHRINK, _PRIOR))
        mixed = by_network + (shrink * (by_linear - by_network)).clamp(-_MOST_SHIFT, _MOST_SHIFT)
        # Only the order changes. The chance of answering at all stays the network's, which alone knows a refusal.
        answering = by_network.logsumexp(dim=1, keepdim=True) + prior
        return mixed.log_softmax(dim=1) + answering, weights

    def both(
        self,
        matches: Tensor,
        word_matches: Tensor,
        passage_facts: Tensor,
        word_facts: Tensor,
        word_vectors: Tensor,
        is_reply: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The log odds by the network and by the linear model, which train apart; and the passages' weights."""
        batch, replies, passages, _ = matches.shape
        is_reply = is_reply[:, :, None]
        act, by_word = self._read_words(word_matches, word_facts, word_vectors)
        passage = self.passage(torch.cat([passage_facts, act], dim=2))  # [B, T, width]
        matched = torch.relu(self.match(torch.cat([matches, by_word], dim=3)) + passage[:, None])  # [B, R, T, width]

        # The flow of the conversation, whatever the reply: where a request starts, and what has become of it.
        best = (matched * is_reply[..., None]).amax(dim=1)
        flow, _ = self.flow(torch.cat([torch.relu(passage), best], dim=2))
        matched = torch.relu(self.remix(matched) + self.in_flow(torch.cat([flow, best], dim=2))[:, None])
        states, _ = self.accumulate(matched.flatten(0, 1))
        states = states.reshape(batch, replies, passages, -1)
        weights = torch.softmax(self.turn_gate(flow)[:, None] + self.reply_gate(states), dim=2)  # [B, R, T, 1]

        direct = (weights * matches[..., _DIRECT]).sum(dim=2)
        summary = torch.cat([(weights * (states + matched)).sum(dim=2), states[:, :, -1], direct], dim=2)
        summary = torch.relu(self.summary(summary))  # [B, R, width]
        rivals = self.rivals(torch.cat([(summary * is_reply).amax(dim=1), flow[:, -1]], dim=1))
        logits = self.logit(torch.relu(self.compare(summary) + rivals[:, None])) + direct @ self.direct[:, None]
        by_network = logits[..., 0] - 5 - self.silence(torch.relu(rivals))

        gate, pool_gate = weights.detach(), weights.detach()[:, 0]  # the first reply is the likeliest by rough rank
        by_linear = self.linear((gate * matches).sum(dim=2), (pool_gate * passage_facts).sum(dim=1), is_reply)
        padding = _NEVER * (1 - is_reply[..., 0])
        return by_network + padding, by_linear + padding, weights[..., 0]

    def _read_words(self, word_matches: Tensor, word_facts: Tensor, word_vectors: Tensor) -> tuple[Tensor, Tensor]:
        """What a passage does, such as agreeing or closing [B, T, _ACT]; and its words' matches, pooled [B, R, T, …].

        Both are narrow and have dropout, so that they learn "no thanks" and "I don't want to", and not subjects.
        """
        batch, passages, words, _ = word_facts.shape
        is_word = word_facts[..., :1]
        embedded = torch.cat([self.dropout(self.word(word_vectors)), word_facts], dim=3)
        near = torch.relu(self.near(embedded.flatten(0, 1).transpose(1, 2))) * is_word.flatten(0, 1).transpose(1, 2)
        context = (near + torch.relu(self.far(near))).transpose(1, 2).reshape(batch, passages, words, -1) * is_word
        act = self.dropout(torch.tanh(self.act(torch.cat([context.amax(dim=2), context[:, :, 0]], dim=2))))

        # Each gate picks out some kind of word: one that names the subject, say, or one that is refused.
        context = torch.cat([context, word_facts, word_matches.amax(dim=1)], dim=3)
        gates = torch.sigmoid(self.word_gates(context)) * is_word  # [B, T, W, _GATES]
        totals = gates.sum(dim=2)
        means = torch.einsum("brtwm,btwg->brtgm", word_matches, gates / (totals[:, :, None] + 0.1))
        in_questions, in_text = word_matches[..., 0], word_matches[..., 1]
        extremes = [  # the weightiest word that a reply leaves unexplained, in two ways; and that it explains
            (gates[:, None, ..., gate] * values).amax(dim=3, keepdim=True)
            for gate, values in enumerate([1 - in_questions, 1 - torch.maximum(in_questions, in_text), in_text**2])
        ]
        amounts = torch.log1p(totals)[:, None].expand(-1, word_matches.shape[1], -1, -1)
        return act, torch.cat([means.flatten(3), *extremes, amounts], dim=3)
