"""Q-learning and SARSA."""
