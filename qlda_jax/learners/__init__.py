"""The pure core: acting, replay, learning, and the algorithm that joins them to a game."""
