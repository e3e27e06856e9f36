import pickle

import pytest

import kithrec as kr


@pytest.mark.parametrize(
    ("error", "builtin", "cause"),
    [
        (kr.InputError, ValueError, lambda data: kr.WMF(factors=0).fit(data)),
        (kr.InputError, TypeError, lambda data: kr.WMF(factors="many").fit(data)),
        (kr.UnknownIdError, KeyError, lambda data: kr.Popularity().fit(data).recommend("stranger")),
        (kr.NotFittedError, ValueError, lambda data: kr.WMF().recommend()),
        (kr.NotFittedError, AttributeError, lambda data: kr.evaluate(kr.WMF(), data)),
    ],
)
def test_a_public_error_is_kithrecs_and_the_fitting_builtin(small, error, builtin, cause):
    with pytest.raises(error) as caught:
        cause(small)
    assert isinstance(caught.value, kr.KithrecError)
    assert isinstance(caught.value, builtin)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
