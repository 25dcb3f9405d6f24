"""The network that reads a conversation's matches with an FAQ, and chooses a reply or silence.

As in SMN, each turn is matched with each reply, and a GRU accumulates the matches. A reply enters only through its
matches, so one set of weights serves any pool. T is the passages, W their words, and R the replies.
Training puts a batch's axis before them. One conversation has none, which saves its graph half of the operators.

Beside the network stands a linear model of the main matches. It knows nothing of conversations, but holds up better on
pools unlike those of training. So the order of the replies moves towards the linear one's.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from matcher.models.reader_features import MATCHES, PASSAGE_FACTS, WORD_FEATURES, WORD_MATCHES, Features
from matcher.runtime.pool.faq.inputs import HAS_SENTENCES, IS_LAST_TURN, IS_NEGATED
from matcher.runtime.pool.faq.regression import BAG, COSINE, OVERLAP, REGRESSION, SPELLING, TEXT_COSINE

WORD_SCALE = 1 / 32  # from the lexicon's int8 to the network's input
_NEVER = -1e4
_WORD, _CONTEXT, _GATES, _ACT = 24, 32, 5, 16
_DIRECT = [REGRESSION, COSINE, SPELLING, BAG]  # the matches that also reach the logit by a straight path
# Each pair is for any conversation, and for one short message with no negation, which leaves the network little to add.
# They were chosen on validation.
_SHRINK = 0.4, 0.7  # the share of a disagreement that goes to the linear model
_PRIOR = 0.3, 0.0  # added to the log odds, since the last stage of training has more silence than life has
_PLAIN = {IS_LAST_TURN: 1, IS_NEGATED: -1, HAS_SENTENCES: -1}  # these add up to 1 for such a message
_MOST_SHIFT = 3.0  # by which the linear model moves a logit


class Linear(nn.Module):
    """Log odds against silence, [R], from each reply's matches and from the best of all."""

    def __init__(self) -> None:
        super().__init__()
        self.own = nn.Parameter(torch.tensor([3.0, 1.5, 0.6, 0, 0, 0, -1.0]))
        self.silence = nn.Parameter(torch.tensor([-0.7, 0.9, 0, 0, 0, 0, 0]))
        self.pool = nn.Parameter(torch.zeros(PASSAGE_FACTS))
        self.bias = nn.Parameter(torch.tensor(1.5))

    def forward(self, matches: Tensor, passage_facts: Tensor, is_reply: Tensor | None) -> Tensor:
        own = matches[..., [*_DIRECT, TEXT_COSINE, OVERLAP]]
        level = own[..., :1].clamp(0, 1)
        own = torch.cat([own, level * level], dim=-1)  # which lets the regression level off
        silence = _best_reply(own, is_reply) @ self.silence + passage_facts @ self.pool + self.bias
        return 4 * (own @ self.own - silence)  # the factor lets these few weights learn as fast as the others


class Reader(nn.Module):
    def __init__(self, word_size: int, width: int = 56, dropout: float = 0.2) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.word = nn.Linear(word_size, _WORD, bias=False)
        self.near = nn.Conv1d(_WORD + WORD_FEATURES, _CONTEXT, 3, padding=1)
        self.far = nn.Conv1d(_CONTEXT, _CONTEXT, 3, padding=2, dilation=2)
        self.act = nn.Linear(2 * _CONTEXT, _ACT)
        self.word_gates = nn.Linear(_CONTEXT + WORD_FEATURES + WORD_MATCHES, _GATES)

        self.match = nn.Linear(MATCHES + _GATES * (WORD_MATCHES + 1) + 3, width)
        self.passage = nn.Linear(PASSAGE_FACTS + _ACT, width)
        self.flow = nn.GRU(2 * width, width // 2, bidirectional=True)
        self.in_flow = nn.Linear(2 * width, width)
        self.remix = nn.Linear(width, width, bias=False)
        self.accumulate = nn.GRU(width, width // 2, bidirectional=True)
        self.turn_gate, self.reply_gate = nn.Linear(width, 1), nn.Linear(width, 1)

        self.summary = nn.Linear(2 * width + len(_DIRECT), width)
        self.rivals = nn.Linear(2 * width, width)
        self.compare = nn.Linear(width, width, bias=False)
        self.logit, self.silence = nn.Linear(width, 1), nn.Linear(width, 1)
        self.linear = Linear()
        self.direct = nn.Parameter(torch.tensor([6.0, 4.0, 2.0, 1.0]))

    def forward(
        self, features: Features, word_vectors: Tensor, is_reply: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each reply's log odds against silence [R], and each passage's weight for each reply [T, R].

        `word_vectors` are [T, W, size]. In a batch, `is_reply` [R] is 0 for padding.
        """
        by_network, by_linear, weights = self.both(features, word_vectors, is_reply)
        signs = weights.new_tensor([_PLAIN.get(fact, 0) for fact in range(PASSAGE_FACTS)])
        is_plain = torch.relu((features.passage_facts @ signs).amin(dim=-1, keepdim=True))
        shrink, prior = (usual + (plain - usual) * is_plain for usual, plain in (_SHRINK, _PRIOR))
        mixed = by_network + (shrink * (by_linear - by_network)).clamp(-_MOST_SHIFT, _MOST_SHIFT)
        # Only the order changes. The chance of answering at all stays the network's, which alone knows a refusal.
        answering = by_network.logsumexp(dim=-1, keepdim=True) + prior
        return mixed - mixed.logsumexp(dim=-1, keepdim=True) + answering, weights

    def both(self, features: Features, word_vectors: Tensor, is_reply: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The log odds by the network and by the linear model, which train apart; and the passages' weights."""
        act, by_word, amounts = self._read_words(features.word_matches, features.word_facts, word_vectors)
        passage = self.passage(torch.cat([features.passage_facts, act], dim=-1))  # [T, width]
        matches = torch.cat([features.matches, by_word], dim=-2).transpose(-1, -2)  # [T, R, …]
        from_matches, from_amounts = self.match.weight.split([self.match.in_features - _GATES, _GATES], dim=1)
        for_all_replies = F.linear(amounts, from_amounts, self.match.bias) + passage
        matched = torch.relu(matches @ from_matches.T + for_all_replies.unsqueeze(-2))  # [T, R, width]

        # The flow of the conversation, whatever the reply: where a request starts, and what has become of it.
        best = _best_reply(matched, None if is_reply is None else is_reply.unsqueeze(-2))  # [T, 1, width]
        flow = _over_passages(self.flow, torch.cat([torch.relu(passage).unsqueeze(-2), best], dim=-1))
        matched = torch.relu(self.remix(matched) + self.in_flow(torch.cat([flow, best], dim=-1)))
        states = _over_passages(self.accumulate, matched)
        weights = torch.softmax(self.turn_gate(flow) + self.reply_gate(states), dim=-3)  # [T, R, 1]

        direct = (weights * matches[..., _DIRECT]).sum(dim=-3)
        summary = torch.cat([(weights * (states + matched)).sum(dim=-3), states[..., -1, :, :], direct], dim=-1)
        summary = torch.relu(self.summary(summary))  # [R, width]
        rivals = self.rivals(torch.cat([_best_reply(summary, is_reply), flow[..., -1, :, :]], dim=-1))
        logits = self.logit(torch.relu(self.compare(summary) + rivals)) + direct @ self.direct.unsqueeze(1)
        by_network = (logits - 5 - self.silence(torch.relu(rivals))).squeeze(-1)

        gate = weights.detach()
        pool_gate = gate[..., 0, :]  # the first reply is the likeliest by rough rank
        pool_facts = (pool_gate * features.passage_facts).sum(dim=-2, keepdim=True)
        by_linear = self.linear((gate * matches[..., : REGRESSION + 1]).sum(dim=-3), pool_facts, is_reply)
        if is_reply is not None:
            by_network, by_linear = (one + _NEVER * (1 - is_reply) for one in (by_network, by_linear))
        return by_network, by_linear, weights.sum(dim=-1)

    def _read_words(
        self, word_matches: Tensor, word_facts: Tensor, word_vectors: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """What a passage does, such as agreeing or closing [T, _ACT]; its words' matches, pooled [T, …, R]; and how
        many words of each kind it has [T, _GATES].

        They are narrow and have dropout, so that they learn "no thanks" and "I don't want to", and not subjects.
        """
        is_word = word_facts[..., :1]
        embedded = torch.cat([self.dropout(self.word(word_vectors)), word_facts], dim=-1)
        mask = is_word.transpose(-1, -2)
        near = _over_words(self.near, embedded.transpose(-1, -2)) * mask
        context = ((near + _over_words(self.far, near)) * mask).transpose(-1, -2)
        act = self.dropout(torch.tanh(self.act(torch.cat([context.amax(dim=-2), context[..., 0, :]], dim=-1))))

        # Each gate picks out some kind of word: one that names the subject, say, or one that is refused.
        context = torch.cat([context, word_facts, word_matches.amax(dim=-1)], dim=-1)
        gates = torch.sigmoid(self.word_gates(context)) * is_word  # [T, W, _GATES]
        totals = gates.sum(dim=-2)
        sums = gates.transpose(-1, -2) @ word_matches.flatten(-2)
        means = sums / (totals + 0.1).unsqueeze(-1)
        means = means.reshape(*means.shape[:-2], _GATES * WORD_MATCHES, -1)
        # The weightiest word that a reply leaves unexplained, in two ways; and that it explains.
        in_questions, in_text, _ = word_matches.split([1, 1, WORD_MATCHES - 2], dim=-2)
        values = torch.cat([1 - in_questions, 1 - torch.maximum(in_questions, in_text), in_text * in_text], dim=-2)
        extremes = (gates[..., :3].unsqueeze(-1) * values).amax(dim=-3)
        return act, torch.cat([means, extremes], dim=-2), torch.log1p(totals)


def _best_reply(values: Tensor, is_reply: Tensor | None) -> Tensor:
    """[R, width] to [1, width]"""
    return (values if is_reply is None else values * is_reply.unsqueeze(-1)).amax(dim=-2, keepdim=True)


def _over_passages(gru: nn.GRU, values: Tensor) -> Tensor:
    """[T, R, width] to the same."""
    if values.dim() == 3:
        return gru(values)[0]
    by_step = values.transpose(0, 1)
    return gru(by_step.flatten(1, 2))[0].unflatten(1, by_step.shape[1:3]).transpose(0, 1)


def _over_words(convolution: nn.Conv1d, values: Tensor) -> Tensor:
    """[T, width, W] to the same, with ReLU."""
    if values.dim() == 3:
        return torch.relu(convolution(values))
    return _over_words(convolution, values.flatten(0, 1)).unflatten(0, values.shape[:2])
