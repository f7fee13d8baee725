import numpy as np

from tamis.training.students.fit import Recipe, Rows, fit_head


def held_out(words, is_attack, groups):
    """The probability that each record is an attack, by a fit without its group."""
    size = len(words)
    rows = Rows(
        words=words.astype(np.float32),
        counts=np.zeros((size, 1), np.float32),
        shape_width=0,
        recipe=Recipe(),
        targets=np.eye(2)[is_attack.astype(int)],
        real=np.ones(size, bool),
        group=np.array([f"{group:02}" for group in groups]),
        views=np.ones(size),
        has_passage=np.zeros(size, bool),
    )
    return fit_head(rows, np.ones(2), np.zeros(2))[1][:, 1]


def test_groups_with_a_rare_answer_are_not_all_held_out_at_once():
    groups = np.arange(300) // 20
    words = np.random.default_rng(0).normal(size=(300, 16))
    is_attack = groups % 5 == 0  # Dealt by size alone, these three would share a fold.
    words[is_attack, :8] += 3
    assert ((held_out(words, is_attack, groups) >= 0.5) == is_attack).all()


def test_a_network_that_learns_nothing_falls_back_on_the_answers_shares():
    rng = np.random.default_rng(0)
    is_attack = rng.random(300) < 0.1
    probabilities = held_out(rng.normal(size=(300, 64)), is_attack, np.arange(300) // 20)
    assert probabilities.max() < 0.3
    assert abs(probabilities.mean() - is_attack.mean()) < 0.02
