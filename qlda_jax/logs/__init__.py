"""Learning from recorded episodes, with no simulator."""
