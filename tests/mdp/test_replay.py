"""The agents against plain NumPy loops that are given the same random numbers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

import varde_jax as vj
from tests.mdp.helpers import play, random_arrays
from varde_jax import mdp
from varde_jax.core.random import Stream
from varde_jax.mdp.methods.mdp_nas import nas_coefficients
from varde_jax.mdp.run import AGENT_INIT, AGENT_STEPS, PLANS, WORLD
from varde_jax.mdp.solvers.policy_iteration import DenseModel

GAMMA, H, PHI2 = 0.9, 10, (3 + 5**0.5) / 2
FEW = mdp.tabular(*random_arrays(1, 4, 3, 3), discount=GAMMA, start=2)
MANY = mdp.tabular(*random_arrays(2, 10, 9, 10), discount=GAMMA)  # past the sizes that are unrolled
RUN = 1


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def stream(purpose, time=0):
    return Stream.from_seed(0).at(RUN).at(purpose, time)


def words(purpose, budget):
    bits = stream(purpose, jnp.arange(budget))
    return np.column_stack([bits.high, bits.low]).astype(np.int64)


def uniform(word):
    return (word >> 8) / 2**24


def walk(problem, budget, choose):
    """Yield each (t, s, a, r, s′, visits). `choose(t, s, visits, own words, spare draw)` gives the action."""
    state, visits, sums = (
        problem.start,
        np.zeros(problem.rewards.shape, int),
        problem.transitions.cumsum(axis=2),
    )
    for time, (world, own) in enumerate(zip(words(WORLD, budget), words(AGENT_STEPS, budget), strict=True)):
        action = choose(time, state, visits, own, (world[0] % 256 * 256 + world[1] % 256) / 2**16)
        following = np.searchsorted(sums[state, action], uniform(world[0]), side="right")
        visits[state, action] += 1
        yield (
            time,
            state,
            action,
            float(uniform(world[1]) < problem.rewards[state, action]),
            following,
            visits,
        )
        state = following


def assert_same_run(problem, agent, visits, q):
    metrics = play(problem, agent, int(visits.sum()))
    np.testing.assert_array_equal(metrics["visits"][RUN], visits)
    np.testing.assert_allclose(q[metrics["policy"][RUN]], q.max(axis=1))


@pytest.mark.parametrize(
    ("problem", "decision"), [(FEW, None), (MANY, None), (FEW, lambda q: 0.1 * jax.nn.logsumexp(q / 0.1))]
)
def test_varde(problem, decision):
    q, targets = np.full(problem.rewards.shape, float(H)), {}

    def choose(time, s, visits, own, spare):
        n = visits[s]
        if n.all():
            v = [max(0.1, np.var(targets[s, a], ddof=1)) if n[a] > 1 else 1 for a in range(len(n))]
            g = softmax(q[s] / 0.1) ** 2 * v / (n * (n + 1))
            tied = np.flatnonzero(g.max() - g <= 1e-6 + 0.05 * g.max())
        else:
            tied = np.flatnonzero(n == 0)
        return tied[int((spare if problem is FEW else uniform(own[0])) * len(tied))]

    for _, s, a, r, following, visits in walk(problem, 1500, choose):
        targets.setdefault((s, a), []).append(r + GAMMA * q[following].max())
        q[s, a] += (H + 1) / (H + visits[s, a]) * (targets[s, a][-1] - q[s, a])
    assert_same_run(problem, mdp.varde(tie_absolute=1e-6, tie_relative=0.05, decision=decision), visits, q)


@pytest.mark.parametrize(("problem", "c"), [(FEW, None), (MANY, 0.02)])
def test_q_learning_and_q_ucb(problem, c):
    q = np.full(problem.rewards.shape, 1 / (1 - GAMMA))

    def choose(time, s, visits, own, spare):
        explores = uniform(own[0]) < max(0.01, 1 / (1 + visits[s].sum()))
        return own[1] % problem.actions if explores else q[s].argmax()

    for t, s, a, r, following, visits in walk(problem, 3000, choose):
        target = r + GAMMA * q[following].max()
        if c:
            bonus = c * H * np.sqrt(np.log(q.size * (t + 1) / 1e-3) / visits[s, a])
            target = r + GAMMA * min(H, q[following].max()) + bonus
        q[s, a] += (H + 1) / (H + visits[s, a]) * (target - q[s, a])
    agent = mdp.q_ucb(c=c, exploration_floor=0.01) if c else mdp.q_learning(exploration_floor=0.01)
    assert_same_run(problem, agent, visits, q)


def test_mf_bpi():
    agent, budget, size = mdp.mf_bpi(members=10), 800, 10
    task = FEW.prepare(agent, budget).task
    q, m = (
        np.array(jax.jit(agent.init)(task, stream(AGENT_INIT)).members)
        .reshape(4, 3, 2, size)
        .transpose(2, 3, 0, 1)
    )
    deck = np.repeat(np.arange(size) / (size - 1), 12)
    np.testing.assert_allclose([np.sort(q, axis=None) / H, np.sort(m, axis=None) / H**2], [deck, deck])
    draw = jax.jit(jax.vmap(lambda stream: agent.draw(task, stream, 0)))
    levels, choices, lots = map(np.asarray, draw(stream(AGENT_STEPS, jnp.arange(budget))))
    counts, readout = np.zeros(q.shape), np.full((4, 3), H / 12)

    def choose(t, s, visits, own, spare):
        value, moment = np.quantile([q, m], levels[t], axis=1)
        best = np.eye(3, dtype=bool)[value.argmax(axis=1)]
        gaps = np.maximum(1e-8, value.max(axis=1, keepdims=True) - value)
        h = (2 + 8 * PHI2 * moment) / gaps**2
        scale = max(4, 16 * GAMMA**2 * PHI2 * moment[best].max())
        h[best] = np.sqrt(scale * h[~best].sum() / 4) * (1 + GAMMA) / ((1 - GAMMA) * gaps[~best].min())
        rate = max(1e-3, 1 / (1 + visits[s].sum()))
        return np.searchsorted(np.cumsum((1 - rate) * h[s] / h[s].sum() + rate / 3), choices[t])

    for t, s, a, r, following, visits in walk(FEW, budget, choose):
        for j in np.argsort(lots[t])[:7]:
            counts[j, s, a] += 1
            rate = (H + 1) / (H + counts[j, s, a])
            q[j, s, a] += rate * (r + GAMMA * q[j, following].max() - q[j, s, a])
            error = (r + GAMMA * q[j, following].max() - q[j, s, a]) / GAMMA
            m[j, s, a] += rate**1.1 * (error**2 - m[j, s, a])
        readout[s, a] += (H + 1) / (H + visits[s, a]) * (r + GAMMA * readout[following].max() - readout[s, a])
    assert np.abs(counts.sum(axis=(1, 2)) - 0.7 * budget).max() < 4 * np.sqrt(0.21 * budget)
    assert_same_run(FEW, agent, visits, readout)


def solved(kernel, rewards):
    return mdp.tabular(kernel, rewards, discount=GAMMA).solve()


def mean_model(arrivals, wins, prior):
    visits = arrivals.sum(axis=2)
    return (prior + arrivals) / (4 * prior + visits[..., None]), (prior + wins) / (2 * prior + visits)


def nas_by_hand(kernel, rewards):
    solution = solved(kernel, rewards)
    v, best, gaps = solution.values, np.eye(3, dtype=bool)[solution.policy], np.maximum(solution.gaps, 1e-6)
    variance, span = kernel @ v**2 - (kernel @ v) ** 2, np.abs(v - (kernel @ v)[..., None]).max(axis=2)
    least = gaps[~best].min()
    kappa = span[best].max() * H ** (4 / 3) / least**4
    u = 2 / gaps**2 + np.maximum(16 * variance / gaps**2, 2 * span ** (4 / 3) / gaps**4)
    c = 2 * H**2 / least**2 + min(
        max(27 * H**3 / least**2, 42 * kappa), max(16 * variance[best].max() * H**2 / least**2, 18 * kappa)
    )
    return solution.policy, u, np.ones((4, 3)), np.full(4, c)


def test_nas_coefficients():
    policy, *expected = nas_by_hand(FEW.transitions, FEW.rewards)
    model = DenseModel(FEW.rewards, 1 - GAMMA, FEW.transitions)
    for ours, theirs in zip(
        jax.jit(nas_coefficients)(model, policy, FEW.solve().values), expected, strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8)


def replay_planner(agent, budget, checkpoints):
    result = vj.simulate(
        FEW,
        agent,
        budget=budget,
        runs=4,
        checkpoints=checkpoints,
        record=["visits", "replans", "policy"],
        per_run=True,
    )
    return (result.values(name)[RUN] for name in ("visits", "replans", "policy"))


def test_mdp_nas_with_its_schedule_and_its_late_answer():
    budget, checkpoints = 6000, range(10, 6001, 10)
    arrivals, wins, marks = np.zeros((4, 3, 4)), np.zeros((4, 3)), np.zeros((4, 3))
    shares, period, replans, answers = np.full((4, 3), 1 / 12), 200, 0, []

    def choose(t, s, visits, own, spare):
        rate = max(1e-3, 1 / (1 + visits[s].sum()))
        sums = np.cumsum((1 - rate) * shares[s] + rate / 12)
        return np.searchsorted(sums / sums[-1], uniform(own[0]))

    for t, s, a, r, following, visits in walk(FEW, budget, choose):
        arrivals[s, a, following] += 1
        wins[s, a] += r
        if visits[s, a] >= 2 * marks[s, a] or t % period == 0:
            if visits[s, a] >= 2 * marks[s, a]:
                marks[s, a] = visits[s, a]
            kernel, rewards = mean_model(arrivals, wins, 0.5)
            shares = mdp.solve_allocation(kernel, *nas_by_hand(kernel, rewards)).shares
            period, replans = min(budget // 25, max(200, 2 * t // 25)), replans + 1
        if t % 200 == 0:
            gaps = solved(*mean_model(arrivals, wins, 0.5)).gaps
        if t + 1 in checkpoints:
            answers.append(gaps)
    our_visits, our_replans, our_answers = replay_planner(mdp.mdp_nas(), budget, checkpoints)
    np.testing.assert_array_equal(our_visits[-1], visits)
    assert our_replans[-1] == replans
    assert not np.array(answers)[our_answers].any()


def test_psrl_replans_when_due_and_the_mean_model_answers():
    arrivals, wins, marks, replans = np.zeros((4, 3, 4)), np.zeros((4, 3)), np.zeros((4, 3)), 0
    for t, s, a, r, following, visits in walk(FEW, 300, lambda t, s, visits, own, spare: own[1] % 3):
        arrivals[s, a, following] += 1
        wins[s, a] += r
        replans += t % 10 == 0 or visits[s, a] >= 2 * marks[s, a]
        if visits[s, a] >= 2 * marks[s, a]:
            marks[s, a] = visits[s, a]
    ours = [x[-1] for x in replay_planner(mdp.psrl(exploration_floor=1, answer="mean_model"), 300, ())]
    np.testing.assert_array_equal(ours[0], visits)
    assert ours[1] == replans
    assert not solved(*mean_model(arrivals, wins, 1)).gaps[ours[2]].any()


def test_o_bpi_with_its_allocation_and_its_schedule():
    q, m, marks, arrivals = np.zeros((4, 3)), np.zeros((4, 3)), np.zeros((4, 3)), np.zeros((4, 3, 4))
    shares, period, replans = np.full((4, 3), 1 / 12), 200, 0

    def choose(t, s, visits, own, spare):
        rate = max(1e-3, 1 / (1 + visits[s].sum()))
        sums = np.cumsum((1 - rate) * shares[s] + rate / 12)
        return np.searchsorted(sums / sums[-1], uniform(own[0]))

    for t, s, a, r, following, visits in walk(FEW, 1000, choose):
        arrivals[s, a, following] += 1
        rate = (H + 1) / (H + visits[s, a])
        q[s, a] += rate * (r + GAMMA * q[following].max() - q[s, a])
        m[s, a] += rate**1.1 * (((r + GAMMA * q[following].max() - q[s, a]) / GAMMA) ** 2 - m[s, a])
        if visits[s, a] >= 2 * marks[s, a] or t % period == 0:
            marks = visits.copy() if visits[s, a] >= 2 * marks[s, a] else marks
            gaps = q.max(axis=1, keepdims=True) - q
            luck = np.reshape(stream(PLANS, t).at(np.arange(12)).uniform(), (4, 3))
            policy, squares = np.where(gaps == 0, luck, -1).argmax(axis=1), np.maximum(1e-9, gaps**2)
            c = 4 * (1 + GAMMA) ** 2 * H**2 * np.maximum(1, 4 * PHI2 * m[np.arange(4), policy])
            kernel = mean_model(arrivals, 0, 1)[0]
            shares = mdp.solve_allocation(kernel, policy, (2 + 8 * PHI2 * m) / squares, 1 / squares, c).shares
            period, replans = 40, replans + 1
    ours = [x[-1] for x in replay_planner(mdp.o_bpi(), 1000, ())]
    np.testing.assert_array_equal(ours[0], visits)
    assert ours[1] == replans
    np.testing.assert_allclose(q[ours[2]], q.max(axis=1))


def test_the_other_answers_use_the_same_trajectory():
    arrivals, wins = np.zeros((4, 3, 4)), np.zeros((4, 3))
    for _, s, a, r, following, _ in walk(FEW, 20, lambda t, s, visits, own, spare: own[1] % 3):
        arrivals[s, a, following] += 1
        wins[s, a] += r
    visits = arrivals.sum(axis=2)
    assert not visits.all()
    arrivals += (visits == 0)[..., None] * np.eye(4)[:, None]
    gaps = solved(arrivals / arrivals.sum(axis=2, keepdims=True), wins / np.maximum(visits, 1)).gaps
    assert_same_run(FEW, mdp.q_learning(exploration_floor=1, answer="empirical_model"), visits, -gaps)
    assert_same_run(FEW, mdp.q_learning(exploration_floor=1, answer="most_visited"), visits, visits)
