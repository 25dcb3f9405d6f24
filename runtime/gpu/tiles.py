"""The few shapes that a GPU ever sees. All are warmed at load, so no kernel is chosen or built under traffic."""

from dataclasses import dataclass

from matcher.runtime.folder import Manifest

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Tiles:
    conversations: int  # a tile holds one conversation, or this many
    few: int  # and this many candidates for each, or `replies`
    replies: int  # a block of encoded candidates
    max_turns: int

    @classmethod
    def of(cls, manifest: Manifest) -> "Tiles":
        # DUA's attention takes 4 MB a text, several times over.
        return cls(4, 4, 16, manifest.max_turns) if manifest.fuses else cls(8, 16, 128, manifest.max_turns)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """(conversations, candidates of each)."""
        return [(1, self.few), (1, self.replies), (self.conversations, self.few), (self.conversations, self.replies)]

    def axes(self) -> dict[str, tuple[int, int, int]]:
        """The least, usual and greatest size of each dynamic axis."""
        turns = self.max_turns * self.conversations
        return {
            "texts": (min(self.max_turns, self.replies), self.replies, max(turns, self.replies)),
            "turns": (self.max_turns, self.max_turns, turns),
            "replies": (self.replies, self.replies, self.replies),
            "conversations": (1, 1, self.conversations),
            "candidates": (self.few, self.replies, self.replies),
        }


def shape_profile(manifest: Manifest, graph: str) -> dict[str, list[Shape]]:
    """Each input's least, usual and greatest shape."""
    axes = Tiles.of(manifest).axes()
    return {
        name: [tuple(axes[size][bound] if isinstance(size, str) else size for size in shape) for bound in range(3)]
        for name, shape in manifest.gpu_inputs[graph].items()
    }
