"""Link prediction and the other metrics of a trained model."""

from tfkg.evaluation.candidate_ranking import evaluate_candidate_sets
from tfkg.evaluation.comparison import compare
from tfkg.evaluation.entity_classification import classify_entities
from tfkg.evaluation.entity_ranking import EntityRanker, EntityRanks
from tfkg.evaluation.link_prediction import evaluate
from tfkg.evaluation.list_reliability import evaluate_list_probabilities
from tfkg.evaluation.metrics import compute_rank_metrics
from tfkg.evaluation.relation_ranking import RelationRanks, rank_relations
from tfkg.evaluation.triple_scores import score_triples

__all__ = [
    "EntityRanker",
    "EntityRanks",
    "RelationRanks",
    "classify_entities",
    "compare",
    "compute_rank_metrics",
    "evaluate",
    "evaluate_candidate_sets",
    "evaluate_list_probabilities",
    "rank_relations",
    "score_triples",
]
