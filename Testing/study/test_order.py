from collections import Counter
from itertools import pairwise, product

from hypothesis import given
from hypothesis import strategies as st

from igrt.study.order import create_balanced_orders

given_design = given(st.integers(1, 9), st.integers(1, 8), st.integers(2, 6), st.integers(0, 99))


@given_design
def test_balanced_orders_are_reproducible(observer_count, case_count, condition_count, seed):
    first, second = (create_balanced_orders(observer_count, case_count, condition_count, seed) for _ in range(2))
    assert first == second


@given_design
def test_balanced_orders_contain_each_image_once(observer_count, case_count, condition_count, seed):
    for order in create_balanced_orders(observer_count, case_count, condition_count, seed):
        assert sorted(order) == list(product(range(case_count), range(condition_count)))


@given_design
def test_balanced_orders_avoid_consecutive_case(observer_count, case_count, condition_count, seed):
    for order in create_balanced_orders(observer_count, case_count, condition_count, seed):
        assert case_count == 1 or all(first != second for (first, _), (second, _) in pairwise(order))


@given_design
def test_balanced_orders_balance_conditions_in_each_round(observer_count, case_count, condition_count, seed):
    orders = create_balanced_orders(observer_count, case_count, condition_count, seed)
    for start in range(0, case_count * condition_count, case_count):
        counts = Counter(condition for order in orders for _, condition in order[start : start + case_count])
        assert max(counts.values()) - min(counts[condition] for condition in range(condition_count)) <= 2
