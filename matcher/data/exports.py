"""Where `Layout` used to be."""

from matcher.data.layout import Layout as Layout
