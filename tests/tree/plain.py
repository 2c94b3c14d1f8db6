"""The searches as plain recursive Python in float64: explicit nodes, and backups that read the children.

In a game each node holds its numbers for the player who moves there.
"""

from collections import Counter, defaultdict
from functools import cache

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax


class Node:
    def __init__(self, search, state, depth):
        self.state, self.depth, self.visits, self.value, self.entropy = state, depth, 0, 0.0, 0.0
        self.sign = 1 if search.model.signs is None else search.model.signs[state]
        self.legal = np.flatnonzero(search.model.allowed[state])
        self.is_leaf = depth == search.model.horizon or not len(self.legal)
        if self.is_leaf and search.model.open_ended and len(self.legal):
            self.entropy = np.log(len(self.legal))
        self.returns, self.rewards, self.children = defaultdict(list), defaultdict(list), defaultdict(dict)
        self.frozen, self.arrivals = {}, defaultdict(Counter)
        self.gain, self.log_rho = 0.0, np.zeros(len(self.legal)) - np.log(max(len(self.legal), 1))
        self.q, self.edge_entropy = np.zeros((2, search.model.actions))

    def counts(self):
        return np.array([len(self.returns[a]) for a in self.legal])

    def means(self):
        return np.array([np.mean(self.returns[a] or [0]) for a in self.legal])


class Search:
    """`name` is a method's, "dp" or "mean" for VarDE, "auto", or "bellman" for Bellman UCT.

    `scale` is τ or c, and `other` ε or the floor. For "auto" they are its first and last temperatures.
    """

    def __init__(self, model, name, scale, other, frozen, graph=False, budget=None):
        self.model, self.name, self.scale, self.other, self.frozen = model, name, scale, other, frozen
        self.root, self.size = Node(self, model.start, 0), 1
        self.graph, self.nodes, self.returns = graph, {}, []
        self.is_blurred = False  # whether two gains were closer than float32 can tell
        self.budget, self.lengths, self.exact = budget, [], expectiminimax(model)

    def trial(self, draws, node=None, parent=None):
        """`draws[depth]` holds uniform draws for the action and the outcome, and two normal ones."""
        node, model = node or self.root, self.model
        parent = np.ones(model.actions) if parent is None else parent
        node.visits += 1
        if node.is_leaf:
            self.last_depth = node.depth
            return 0.0
        for_action, for_outcome, z, z_others = draws[node.depth]
        policy = np.zeros(model.actions)
        policy[node.legal] = self.policy(node, parent[node.legal])
        a = int(np.searchsorted(policy.cumsum(), for_action * policy.sum(), side="right"))
        p, means, stds = (
            x[node.state, a] for x in (model.probabilities, model.rewards, model.reward_noise.stds)
        )
        k = int(np.searchsorted(p.cumsum(), for_outcome, side="right"))
        discount, state = model.discount**node.depth, model.successors[node.state, a, k]
        reward = discount * (means[k] + stds[k] * z)
        others = np.linalg.norm(np.delete(p * stds, k))
        node.frozen.setdefault(a, discount * (p @ means + p[k] * stds[k] * z + others * z_others))
        if state not in node.children[a]:
            child = self.nodes.get((state, node.depth + 1))
            if child is None:
                child, self.size = Node(self, state, node.depth + 1), self.size + 1
            if self.graph and not child.is_leaf:
                self.nodes[state, node.depth + 1] = child
            node.children[a][state] = child
        total = reward + self.trial(draws, node.children[a][state], None if model.is_game else policy)

        node.returns[a].append(node.sign * total)
        node.rewards[a].append(node.sign * reward)
        node.arrivals[a][state] += 1
        self.read_children(node)
        node.value = self.node_value(node, parent[node.legal])
        node.log_rho = log_softmax(node.log_rho + node.q[node.legal] / self.scale)
        if self.name == "dents":
            after = self.policy(node, None)
            node.entropy = after @ (node.edge_entropy[node.legal] - np.log(after))
        if self.name == "auto":
            node.gain = self.gains(node).max()
        if node is self.root:
            self.returns.append(total)
            self.lengths.append(self.last_depth)
        return total

    def branches(self, node, a):
        """An edge's children, and its trials that reached each."""
        return list(node.children[a].values()), np.array([node.arrivals[a][s] for s in node.children[a]])

    def read_children(self, node):
        for a in node.legal[node.counts() > 0]:
            children, counts = self.branches(node, a)
            future = np.average([node.sign * child.sign * child.value for child in children], weights=counts)
            node.q[a] = (node.sign * node.frozen[a] if self.frozen else np.mean(node.rewards[a])) + future
            weights = np.where([child.is_leaf for child in children], 1, counts + 1)
            node.edge_entropy[a] = np.average([child.entropy for child in children], weights=weights)

    def gains(self, node):
        """The g of each legal action in the docstring of `auto_varde`, over S². The influence is in closed form."""
        length = np.mean(self.lengths or [1])
        s2 = np.var(self.returns or [0]) / length
        c = self.scale * (self.other / self.scale) ** (len(self.returns) / self.budget)
        tau = c * node.visits**0.25 / length**2
        best, gains = node.q[node.legal][node.counts() > 0].max(), []
        for a, n in zip(node.legal, node.counts(), strict=True):
            if not n:
                gains.append(3)
                continue
            children, counts = self.branches(node, a)
            below = sum((count / n) ** 2 * child.gain for child, count in zip(children, counts, strict=True))
            v, z = 3 / n, 0
            if s2:
                values = np.repeat([child.sign * child.value for child in children], counts)
                v += (np.var(node.rewards[a]) + np.var(values)) / s2
                z = (node.q[a] - best) / (tau * np.sqrt(s2 * (v / n + below)))
            gains.append((v / (n * (n + 1)) + below) / (1 + z**2))
        return np.array(gains)

    def estimates(self, node):
        self.read_children(node)
        return node.means() if self.name in ("uct", "mean") else node.q[node.legal]

    def policy(self, node, mu):
        n, q, size = node.counts(), self.estimates(node), len(node.legal)
        if self.name in ("dp", "mean"):
            if n.min() < 2:
                return n == n.min()
            variances = np.array([max(np.var(node.returns[a], ddof=1), self.other) for a in node.legal])
            scores = softmax(q / self.scale) ** 2 * variances / (n * (n + 1))
            return scores == scores.max()
        if self.name == "auto":
            scores = self.gains(node) if n.min() else n == 0
            self.is_blurred |= np.any((scores < scores.max()) & (scores > scores.max() * (1 - 2.0**-22)))
            return scores == scores.max()
        if self.name in ("uct", "bellman"):
            scores = q + self.scale * np.sqrt(np.log(node.visits) / n) if n.min() else n == 0
            greedy = scores == scores.max()
            return (1 - self.other) * greedy / greedy.sum() + self.other / size
        z = q / self.scale
        if self.name == "dents":
            z = z + node.edge_entropy[node.legal] / np.sqrt(1 + node.visits) / self.scale
        if self.name == "published rents":
            z = node.log_rho
        rho = sparsemax(z) if self.name == "tents" else softmax(z) * (mu if self.name == "rents" else 1)
        rho = rho / rho.sum() if rho.sum() else np.ones(size) / size
        share = min(1, self.other / np.log(node.visits + 1))
        return (1 - share) * rho + share / size

    def node_value(self, node, mu):
        z = node.q[node.legal] / self.scale
        if self.name == "ments":
            return self.scale * logsumexp(z)
        if self.name == "published rents":
            return self.scale * logsumexp(z + node.log_rho)
        if self.name == "rents":
            return self.scale * (logsumexp(z, b=mu) if mu.any() else z.max())
        if self.name == "tents":
            return self.scale * (sparsemax(z) @ z + (1 - sparsemax(z) @ sparsemax(z)) / 2)
        return node.q[node.legal][node.counts() > 0].max()

    def recommended(self, node):
        merit = np.where(
            node.counts() > 0, node.counts() if self.name == "uct" else self.estimates(node), -np.inf
        )
        return merit == merit.max()

    def policy_value(self, node, state, depth):
        """The value from a node, or with None, that of uniform play. An opponent plays minimax."""
        model = self.model
        legal = np.flatnonzero(model.allowed[state])
        if depth == model.horizon or not len(legal):
            return 0.0
        values = []
        played = legal if node is None else legal[self.recommended(node)]
        if model.signs is not None and model.signs[state] != self.root.sign:
            played = [np.argmax(self.exact(state, depth))]
        for a in played:
            outcomes = zip(
                *(x[state, a] for x in (model.probabilities, model.rewards, model.successors)), strict=True
            )
            values.append(0)
            for p, r, s in outcomes:
                child = node and (self.nodes.get((s, depth + 1)) if self.graph else node.children[a].get(s))
                values[-1] += p * (
                    self.root.sign * model.discount**depth * r + self.policy_value(child, s, depth + 1)
                )
        return np.mean(values)


def expectiminimax(model):
    """A function of a state and a depth: each action's exact value to the player who moves, and −∞ if illegal."""
    signs = np.ones(model.states) if model.signs is None else model.signs

    @cache
    def to_player_0(state, depth):
        is_over = depth == model.horizon or not model.allowed[state].any()
        return 0 if is_over else signs[state] * action_values(state, depth).max()

    def action_values(state, depth):
        values = np.full(model.actions, -np.inf)
        for a in np.flatnonzero(model.allowed[state]):
            future = [to_player_0(each, depth + 1) for each in model.successors[state, a]]
            returns = model.discount**depth * model.rewards[state, a] + future
            values[a] = signs[state] * model.probabilities[state, a] @ returns
        return values

    return action_values


def sparsemax(z):
    ordered = np.sort(z)[::-1]
    k = np.flatnonzero(1 + np.arange(1, len(z) + 1) * ordered > ordered.cumsum())[-1] + 1
    return np.maximum(z - (ordered[:k].sum() - 1) / k, 0)
