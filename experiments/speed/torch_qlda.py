"""The default Q-LDA update in PyTorch: batched over lanes, on the words present."""

import torch

NUM_ITERATIONS, SMOOTHING, INITIAL_ALPHA = 5, 0.02, 1.001


def infer(emission: torch.Tensor, counts: torch.Tensor, alpha: torch.Tensor) -> torch.Tensor:
    """Returns θ `[B, K]` from emissions `[B, W, K]`."""
    prior = alpha - 1
    step = 1 / (counts.sum(1, keepdim=True) + prior.abs().sum(1, keepdim=True) + 1)
    logits = torch.zeros_like(alpha)
    for _ in range(NUM_ITERATIONS):
        theta = logits.softmax(1)
        ratios = counts / (torch.bmm(emission, theta[..., None])[..., 0] + 1e-18)
        ascent = torch.bmm(ratios[:, None], emission)[:, 0] + prior / (theta + SMOOTHING)
        logits = logits + (step * (ascent - (theta * ascent).sum(1, keepdim=True))).clamp(-3, 3)
    return logits.softmax(1)


def advance(values, chain, alpha, first, seen, seen_counts, said, said_counts):
    """Returns Q of one step in all lanes, and the next Dirichlet parameters."""
    priors = torch.where(first[:, None], INITIAL_ALPHA, alpha).chunk(2, 1)
    observation, action = infer(seen, seen_counts, priors[0]), infer(said, said_counts, priors[1])
    alpha = torch.cat([observation, action], 1) @ chain.T + INITIAL_ALPHA
    return ((action @ values) * observation).sum(1), alpha.clamp(min=1e-6)


class Learner:
    """Adam on log Φ, U and W. With `compiled`, each step of time goes through torch.compile."""

    def __init__(self, topics, values, chain, compiled: bool = False) -> None:
        self.logs = [torch.tensor(own).clamp(min=1e-30).log().requires_grad_() for own in topics]
        self.values, self.chain = (torch.tensor(x, requires_grad=True) for x in (values, chain))
        groups = zip((self.logs, [self.values], [self.chain]), (0.03, 0.01, 0.003), strict=True)
        self._optimizer = torch.optim.Adam(
            [{"params": p, "lr": rate} for p, rate in groups], fused=True
        )
        self._advance = torch.compile(advance, dynamic=False) if compiled else advance

    def loss(self, window, alpha):
        """Returns the squared error of a window `[T, B]`, and the last Dirichlet parameters."""
        first, targets, *texts = window
        seen, said = (
            torch.nn.functional.embedding(w, own.exp())
            for w, own in zip(texts[::2], self.logs, strict=True)
        )
        error = 0
        for target, *step in zip(targets, first, seen, texts[1], said, texts[3], strict=True):
            q, alpha = self._advance(self.values, self.chain, alpha, *step)
            error = error + ((target - q) ** 2).sum()
        return error, alpha

    def update(self, windows) -> None:
        """Takes a gradient step on each window."""
        alpha = torch.ones(windows[0][0].shape[1], len(self.chain))
        for window in windows:
            error, alpha = self.loss(window, alpha.detach().requires_grad_())
            self._optimizer.zero_grad()
            error.backward()
            for group in (self.logs, [self.chain]):
                torch.nn.utils.clip_grad_norm_(group, 10.0)
            self._optimizer.step()
            with torch.no_grad():
                for own in self.logs:
                    own -= own.logsumexp(0)
