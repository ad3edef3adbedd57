"""The error for input that the user has to mend."""


class HCCError(ValueError):
    """A source or an option that cannot be used. The message names the cause and the mend."""
