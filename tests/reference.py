"""The paper's algorithms and gradients, dense and in float64 NumPy, line by line.

Nothing here comes from qlda_jax.
"""

import numpy as np


def objective(theta, phi, x, alpha):
    return -x @ np.log(phi @ theta) - (alpha - 1) @ np.log(theta)


def ascent(theta, phi, x, alpha):
    return phi.T @ (x / (phi @ theta)) + (alpha - 1) / theta


def mirror_descent(phi, x, alpha, num_steps, step, line_search=False):
    """Algorithm 2, or with `line_search` Algorithm 3. Returns θ_0..θ_L and T_1..T_L."""
    thetas, steps = [np.full(len(alpha), 1 / len(alpha))], []
    for _ in range(num_steps):
        old = thetas[-1]
        direction = ascent(old, phi, x, alpha)
        step = step / 0.5 if line_search else step
        while True:
            new = old * np.exp(step * direction)
            new /= new.sum()
            bound = objective(old, phi, x, alpha) - direction @ (new - old)
            bound += 0.5 * np.abs(new - old).sum() ** 2 / step
            if not line_search or objective(new, phi, x, alpha) <= bound:
                break
            step *= 0.5
        thetas.append(new)
        steps.append(step)
    return thetas, steps


def episode(model, observations, actions, initial_alpha, infer):
    """The forward pass over the texts of the chosen actions. Sides are keyed S and A."""
    trace, before_floor = [], {side: np.full(model[side].shape[1], initial_alpha) for side in "SA"}
    for texts in zip(observations, actions, strict=True):
        now = {}
        for side, x in zip("SA", texts, strict=True):
            alpha = np.maximum(before_floor[side], 1e-6)
            thetas, steps = infer(model[side], x, alpha)
            slope = before_floor[side] > 1e-6
            now[side] = {"x": x, "alpha": alpha, "thetas": thetas, "steps": steps, "D": slope}
        last = {side: now[side]["thetas"][-1] for side in "SA"}
        trace.append({**now, "last": last, "q": last["A"] @ model["U"] @ last["S"]})
        before_floor = {
            side: model[side + "S"] @ last["S"] + model[side + "A"] @ last["A"] + initial_alpha
            for side in "SA"
        }
    return trace


def gradients(model, trace, targets, variance):
    """Equations 40 to 53, reading the a_t of 45 and 47 as a_{t-1}."""
    result = {name: np.zeros_like(value) for name, value in model.items()}
    later = {side: np.zeros(model[side].shape[1]) for side in "SA"}  # D_{t+1} Δα_{t+1}
    for t in reversed(range(len(trace))):
        last, now = trace[t]["last"], {}
        delta_q = -(targets[t] - trace[t]["q"]) / variance  # 40
        result["U"] += delta_q * np.outer(last["A"], last["S"])  # 41
        from_q = {"S": model["U"].T @ last["A"] * delta_q, "A": model["U"] @ last["S"] * delta_q}
        for side in "SA":
            phi, part = model[side], trace[t][side]
            x, thetas = part["x"], part["thetas"]
            xi = from_q[side] + model["S" + side].T @ later["S"] + model["A" + side].T @ later["A"]
            xi -= last[side] @ xi  # 50, 51
            delta_alpha = np.zeros_like(xi)
            for ell in reversed(range(1, len(thetas))):
                step, old, weighted = part["steps"][ell - 1], thetas[ell - 1], thetas[ell] * xi
                p = phi @ old
                result[side] += step * (  # 42, 43
                    np.outer(x / p, weighted) - np.outer(phi @ weighted * x / p**2, old)
                )
                delta_alpha += step * weighted / old  # 52, 53
                hessian = phi.T @ np.diag(x / p**2) @ phi + np.diag((part["alpha"] - 1) / old**2)
                xi = weighted / old - step * hessian @ weighted
                xi -= old @ xi  # 48, 49
            now[side] = part["D"] * delta_alpha
            for source in "SA" * (t > 0):  # 44 to 47
                result[side + source] += np.outer(now[side], trace[t - 1]["last"][source])
        later = now
    return result
