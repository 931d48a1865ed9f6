"""A teacher for the toy environments that also answers comparisons."""

from dataclasses import replace

from toy_envs import teacher


def judge_step(snapshot):
    opinion = teacher(snapshot)
    return replace(opinion, utility=float(opinion.best_action))
