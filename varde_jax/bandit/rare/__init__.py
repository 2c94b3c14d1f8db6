"""Small error probabilities, by importance sampling.

Each run is played on one tilted bandit, drawn from a `mixture`. If its rewards have the likelihood p under the true
bandit, and qₖ under tilted bandit k, which is drawn with the chance πₖ, its weight is p / Σ πₖ·qₖ. The method's own
choices cancel in that ratio. The mixture starts as a grid of `components`, and four `pilots` move it to the runs that
erred. Tilting an arm for a whole run does not produce every kind of error, so there are five more devices:

- `splitting` gives a run several chances of going back to an arm at the right time. It less than doubles the pulls,
  and the standard error is over whole runs, which are independent.
- `steering` draws one arm's last rewards with the mean that would just put it ahead at the end.
- A tilt may end with a phase, or with a quarter of the budget. A method that has dropped the best arm will err whatever
  follows, so tilting later rewards would only add noise to the weights.
- `outliers` tilts a discrete arm's rare far values apart from its usual ones.
- `spikes` gives a user's method, which may react to a single reward, one that is 3 to 12 standard deviations out.

An arm whose noise is lost in the rounding of its mean is left as it is, and no Gaussian arm is moved by more than 40
standard deviations. `luck` looks for what no tilt reaches.
"""
