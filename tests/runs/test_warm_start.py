"""Held-out triples that a warm start would leak."""

from tfkg.graph import build_graph
from tfkg.runs import RunFolder
from tfkg.runs.warm_start import move_leaked_triples


def test_mirror_of_a_learned_triple_leaves_the_held_out_splits(tmp_path):
    pairs = [(f"n{i}", f"n{(i + step) % 40}") for i in range(40) for step in (1, 2, 3)]
    rows = [(a, "parent", b) for a, b in pairs] + [(b, "child", a) for a, b in pairs]
    graph, source_run = build_graph(triples=rows, held_out=30), RunFolder(tmp_path)
    build_graph(train=rows[:60]).save(source_run.graph_path)

    def get_entity_pairs(triples):
        heads, tails = (graph.entities.get_labels(triples[:, column]) for column in (0, 2))
        return [frozenset(pair) for pair in zip(heads, tails, strict=True)]

    moved_graph = move_leaked_triples(graph, source_run)
    learned_pairs = set(map(frozenset, pairs[:60]))
    for name in "valid", "test":
        held_out_pairs = get_entity_pairs(getattr(graph, name))
        expected = [pair for pair in held_out_pairs if pair not in learned_pairs]
        assert 0 < len(expected) < 30
        assert get_entity_pairs(getattr(moved_graph, name)) == expected
    assert len(moved_graph.triples) == len(rows)
