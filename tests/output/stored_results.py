"""Results of each kind. Run as a script, it pickles them; do that only for a new format."""

import pickle
from functools import cache
from pathlib import Path

import objbayes as ob
from objbayes.api.pickles import FORMAT

PATH = Path(__file__).with_name("format_1.pickle")


@cache
def make():
    waits = ob.fit("exponential", [1.0, 2.0, 4.0])
    table = {"x": [0, 1, 2, 3, 4], "y": [0.1, 1.3, 1.8, 3.4, 3.9]}
    trials = ob.effect_sizes(
        "log_odds_ratio", events1=[3, 5, 9, 4], total1=30, events2=[6, 9, 7, 12], total2=30
    )
    ranges = ob.Censored([1, 2, 3], [2, 2, 9])
    plan = ob.design(censoring=ob.TypeI(2.0))
    return {
        "fit": ob.fit(ob.family("normal", sigma=2), [1.0, 2.0]),
        "posterior": waits["rate"],
        "joint": waits.joint["rate"],
        "censored": ob.fit("exponential", ranges),
        "regression": ob.fit("normal", table, formula="y ~ x").at(x=2)["mu"],
        "group": ob.fit("exponential", [1, 2, 3, 5], by=list("aabb")).group("b"),
        "groups": ob.fit("exponential", [1, 2, 3, 5], by=list("aabb"))["rate"],
        "tolerance": waits.tolerance(0.9),
        "prior": ob.fit("exponential", [1.0], prior=ob.prior("exponential", design=plan)),
        "significance": waits.significance("rate"),
        "comparison": waits.compare("rate"),
        "hierarchy": ob.hierarchical(trials)["mu"],
        "multinomial": ob.multinomial([3, 0, 1], "jeffreys")["p[0]"],
        "study": ob.coverage("bernoulli", at={"p": 0.3}, n=5),
    }


def figure(result):
    """Return one number that depends on all that was stored."""
    if hasattr(result, "content"):
        return result.high
    if isinstance(result, ob.Study):
        return result["auto"].coverage
    if isinstance(result, ob.Comparison):
        return result["rstar"]["median"]
    return (result[result.parameters[0]] if isinstance(result, ob.Fit) else result).median()


if __name__ == "__main__":
    stored = {name: (result, figure(result)) for name, result in make().items()}
    PATH.with_name(f"format_{FORMAT}.pickle").write_bytes(pickle.dumps(stored))
