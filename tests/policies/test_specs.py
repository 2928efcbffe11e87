import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmsimt.config.parts import POLICIES
from mmsimt.policies import Policy, expand, parse_policy
from mmsimt.policies.learned import Gsimt
from mmsimt_common.errors import UserError


def test_a_spec_sets_the_policys_fields():
    assert parse_policy(" gsimt: threshold = 0.7, zeta=-1 ") == Gsimt(threshold=0.7, zeta=-1)


def test_a_sweep_gives_every_combination():
    assert expand("gsimt:threshold=0.3/0.5,zeta=0/1") == [
        f"gsimt:threshold={threshold},zeta={zeta}" for threshold in (0.3, 0.5) for zeta in (0, 1)
    ]
    assert expand("consecutive") == ["consecutive"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("waitk", "Did you mean 'wait-k'.*gsimt, wait-k, adaptive-wait-k"),
        ("wait-k:3", "key=value"),
        ("wait-k:k=1,k=2", "once"),
        ("wait-k:k=0", "wait-k.k: .*greater than 0"),
        ("gsimt:treshold=1", "Did you mean 'threshold'"),
        ("gsimt:threshold=nan", "threshold"),
        ("no_such.Module", "Cannot import"),
        ("os.path", "not a subclass"),
    ],
)
def test_a_bad_spec_says_what_is_wrong(spec, message):
    with pytest.raises(UserError, match=message):
        parse_policy(spec)


def test_an_untrusted_spec_imports_nothing(translator):
    assert parse_policy("mmsimt.policies.rules.WaitK:k=2").k == 2
    with pytest.raises(UserError, match="--plugin mmsimt"):
        translator.allowed_policy("mmsimt.policies.base.Policy", "A client")


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from([*POLICIES.built_in, *":=,/ .-", "k", "beam", "zeta", "1", "1e400", "é"]), max_size=8).map(
        "".join
    )
)
def test_any_text_gives_a_policy_or_a_clear_error(spec):
    try:
        assert all(isinstance(parse_policy(each), Policy) for each in expand(spec))
    except UserError as error:
        assert "\n" not in str(error)
