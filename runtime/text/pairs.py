"""Two tokenizers as one, for a model with a frozen encoder.

The small model and the encoder each have their own vocabulary. An id holds the token that each has at that position,
or 0 where one has run out. So a graph takes one array of ids, whatever the model.
"""

import json
from itertools import zip_longest
from typing import NamedTuple

# An id is the small model's token plus this many times the encoder's.
ENCODER_UNIT = 2**16


class TokenizerPair(NamedTuple):
    own: str  # each is a definition for the `tokenizers` library
    encoder: str
    encoder_max_tokens: int

    @property
    def definition(self) -> str:
        return json.dumps(self._asdict(), ensure_ascii=False)

    @classmethod
    def read(cls, definition: str) -> "TokenizerPair | None":
        """None for the definition of a single tokenizer."""
        return cls(**json.loads(definition)) if definition.startswith('{"own":') else None


def own_definition(definition: str) -> str:
    """The small model's tokenizer, whether or not it is one of a pair."""
    pair = TokenizerPair.read(definition)
    return pair.own if pair else definition


def paired_ids(own: list[int], encoder: list[int]) -> list[int]:
    return [first + ENCODER_UNIT * second for first, second in zip_longest(own, encoder, fillvalue=0)]
