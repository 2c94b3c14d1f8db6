"""`varde reproduce STUDY`. Each study is a module with `add_arguments` and `run`."""

from typing import Any

from varde_jax.cli.reproduce import bandits, policy, theory, tree_search

_STUDIES = {"bandits": bandits, "policy": policy, "theory": theory, "tree-search": tree_search}


def register(commands: Any) -> None:
    """Add the command and its studies to an argparse set of sub-commands."""
    parser = commands.add_parser("reproduce", help="run one of the paper's studies")
    studies = parser.add_subparsers(dest="study", required=True)
    for name, module in _STUDIES.items():
        study = studies.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(study)
        study.set_defaults(run=module.run)
