"""ViZDoom for playtrace: an environment for `play --env`, and a collector of expert play."""


class Refusal(Exception):
    """A mistake of the user's, with its remedy."""
