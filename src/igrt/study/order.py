"""The order in which each observer reads the images."""

import math

import numpy as np

type Order = list[tuple[int, int]]
"""Pairs of a case index and a condition index."""


def create_fixed_orders(observer_count: int, case_count: int, condition_count: int, seed: int) -> list[Order]:
    """Return the paper's order: all cases in one condition, then in the next. The conditions are shuffled."""
    sequence = np.random.default_rng(seed).permutation(condition_count).tolist()
    return [[(case, condition) for condition in sequence for case in range(case_count)]] * observer_count


def create_balanced_orders(observer_count: int, case_count: int, condition_count: int, seed: int) -> list[Order]:
    """Return an order for each observer, in rounds that show each case once.

    Each observer reads the conditions of each case in the order of one row of a Williams square. Over the study, each
    condition then occurs about equally often in each round, and after each other condition.
    """
    rng = np.random.default_rng(seed)
    first_row = np.array([(step + 1) // 2 * (1 if step % 2 else -1) for step in range(condition_count)])
    square = rng.permutation(condition_count)[(first_row + np.arange(condition_count)[:, None]) % condition_count]
    orders = []
    for observer in range(observer_count):
        order: Order = []
        offset = observer if math.gcd(case_count, condition_count) > 1 else 0
        row_indices = observer * case_count + (np.arange(case_count) + offset) % case_count
        # A Williams design for an odd number of conditions also needs the reversed square.
        is_reversed = (row_indices // condition_count % 2 == 1) & (condition_count % 2 == 1)
        for round_index in range(condition_count):
            shuffled = rng.permutation(case_count).tolist()
            if order and shuffled[0] == order[-1][0]:
                shuffled.reverse()
            for case in shuffled:
                column = condition_count - 1 - round_index if is_reversed[case] else round_index
                order.append((case, int(square[row_indices[case] % condition_count, column])))
        orders.append(order)
    # Without this shuffle, the indices of an observer and a case would reveal their row of the square.
    case_permutation = rng.permutation(case_count).tolist()
    return [
        [(case_permutation[case], condition) for case, condition in orders[index]]
        for index in rng.permutation(observer_count)
    ]
