"""Random texts as quantities: each is read as Python's arithmetic would read it, or refused."""

import math
import random

import numpy as np
import pytest
from core.twins import SEED

import objbayes as ob
from objbayes.models.design import Design
from objbayes.numerics.symbolic import Program

DESIGN = Design.sample(ob.family("normal"))
WORDS = (
    "mu sigma mean sd pi x 0 1 2.5 1e308 1e999 1j 0x10 True None 'a' + - * / ** ^ // % ( ) [ ] "
    "quantile( cdf( log( exp( sqrt( return_level( , . : = @ lambda if else \\ \0 é #"
)
TOKENS = [*WORDS.split(), "9" * 400]
NAMES = {"mu": 0.7, "sigma": 1.9, **vars(math), "abs": math.fabs}


def test_token_soup_raises_only_model_errors():
    rng, read = random.Random(SEED), 0
    for _ in range(6000):
        try:
            DESIGN.scope.quantity(" ".join(rng.choices(TOKENS, k=rng.randint(1, 5))))
            read += 1
        except ob.ModelError:
            pass
    assert 20 < read < 3000


def arithmetic(rng, depth):
    if depth == 0:
        return rng.choice(["mu", "sigma", "pi", "2", "0.5", "1", "-1", "3"])
    a, b = arithmetic(rng, depth - 1), arithmetic(rng, rng.randrange(depth))
    forms = ["({} + {})", "({} - {})", "({} * {})", "({} / {})", "(({}) ** {})", "(-{})"]
    return rng.choice([*forms, "log({})", "exp({})", "abs({})"]).format(a, b)


def test_simplification_keeps_the_value():
    rng, u, compared = random.Random(SEED), [0.7, math.log(1.9)], 0
    for _ in range(1500):
        text = arithmetic(rng, rng.randint(1, 3))
        try:
            expected = eval(text, NAMES)
        except (ArithmeticError, ValueError, TypeError):
            continue
        if isinstance(expected, complex) or abs(expected) > 1e12:
            continue
        with np.errstate(all="ignore"):
            value = Program([DESIGN.scope.parse(text)], DESIGN.space.u)(*np.array(u))[0]
        assert value == pytest.approx(expected, rel=1e-9, abs=1e-9), text
        compared += 1
    assert compared > 700


@pytest.mark.parametrize(
    "text, limit", [("mu + " * 300 + "1", "limit is 1000"), ("-" * 900 + "mu", "nested|read")]
)
def test_limits(text, limit):
    with pytest.raises(ob.ModelError, match=limit):
        DESIGN.scope.quantity(text)
