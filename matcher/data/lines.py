"""Where `STANDARD_INPUT` used to be."""

from matcher.data.files import STANDARD_INPUT as STANDARD_INPUT
