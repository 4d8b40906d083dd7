"""The latest steps of an episode, and how often its texts have come up in them.

Axes: A padded actions, R recent steps, C counts that an agent tells apart.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from qlda_jax._util.platforms import dot
from qlda_jax.text.bags import Sides
from qlda_jax.text.cues.reader import REACH


class History(NamedTuple):
    """Hashes `[R]` of passages and of the actions taken at them, the newest first. 0 is none."""

    observation: jax.Array
    action: jax.Array

    @classmethod
    def blank(cls) -> History:
        """Returns that of an episode that has not begun."""
        return cls(*jnp.zeros((2, REACH), jnp.uint32))

    def after(self, hashes: Sides | None, choice: jax.Array) -> History:
        """Adds a step, by the hashes of its passage `[]` and of its actions `[A]`."""
        if hashes is None:
            return self
        newest = (hashes.observation, jnp.asarray(hashes.action)[choice])
        return History(*(jnp.append(new, old[:-1]) for new, old in zip(newest, self, strict=True)))

    def matches(self, hashes: Sides) -> jax.Array:
        """Returns `[A, R]`: where each action was taken at this passage."""
        return (self.observation == hashes.observation) & (self.action == hashes.action[:, None])

    def tries(self, action: jax.Array) -> jax.Array:
        """Returns how often actions `[...]` were taken, at any passage."""
        return jnp.sum(self.action == action[..., None], -1)

    def repeats(self, hashes: Sides, most: int) -> Sides[Any]:
        """Returns counts as flags for "at least once", "at least twice" and so on up to `most`.

        For the passage, `[C]`: how often it was seen. For the actions, `[A, 2C]`: how often each
        was taken here, and how often anywhere.
        """
        seen = jnp.sum(self.observation == hashes.observation)
        here, anywhere = self.matches(hashes).sum(1), self.tries(hashes.action)
        seen, *tried = (1.0 * (x[..., None] > jnp.arange(most)) for x in (seen, here, anywhere))
        return Sides(seen, jnp.hstack(tried))


def repeat_tables(most: int, widths: Sides[int]) -> dict[str, Sides[jax.Array]]:
    """Returns parameters that give each of those flags a vector; none if nothing is counted."""
    shapes = zip((most, 2 * most), widths, strict=True)
    return {"repeats": Sides(*map(jnp.zeros, shapes))} if most else {}


def weigh_repeats(params: dict[str, Any], repeats: Sides[jax.Array]) -> Sides[jax.Array]:
    """Returns the sums of those vectors, for the passage and for each action."""
    return Sides(*map(dot, repeats, params["repeats"]))
