"""A made-up graph whose held-out facts follow from paths and text, and a reranker fitted on it."""

import numpy as np
import pytest

from tfkg.graph import build_graph
from tfkg.models import TKRL
from tfkg.reranking.fitting import fit_reranker

PERSON_COUNT, COMPANY_COUNT, CITY_COUNT = 360, 60, 30


@pytest.fixture(scope="session")
def company_tables():
    """People live in their employer's city, and like the city that their text names."""
    random = np.random.default_rng(0)
    city_of_company = random.integers(CITY_COUNT, size=COMPANY_COUNT)
    employers = random.integers(COMPANY_COUNT, size=PERSON_COUNT)
    favorites = random.integers(CITY_COUNT, size=PERSON_COUNT)
    facts = [(f"company{i}", "based_in", f"city{city}") for i, city in enumerate(city_of_company)]
    predictable = []
    for person, (employer, favorite) in enumerate(zip(employers, favorites, strict=True)):
        facts.append((f"person{person}", "works_for", f"company{employer}"))
        facts.append((f"person{person}", "knows", f"person{random.integers(PERSON_COUNT)}"))
        predictable.append((f"person{person}", "lives_in", f"city{city_of_company[employer]}"))
        predictable.append((f"person{person}", "likes", f"city{favorite}"))
    del predictable[0]  # No split says where person0 lives.
    predictable = [predictable[index] for index in random.permutation(len(predictable))]
    labels = sorted({label for fact in facts + predictable for label in fact[::2]})
    return {
        "train": facts + predictable[300:],
        "valid": predictable[:240],
        "test": predictable[240:300],
        "entity_types": [(label, label.rstrip("0123456789")) for label in labels],
        "descriptions": [
            (f"person{i}", f"Fond of city{city}.") for i, city in enumerate(favorites)
        ],
    }


@pytest.fixture(scope="session")
def company_graph(company_tables):
    return build_graph(**company_tables)


@pytest.fixture(scope="session")
def first_stage(company_graph):
    """An untrained model that projects, so that whatever is learned is the reranker's."""
    return TKRL(company_graph, dim=8, initial_scale=1.0)


@pytest.fixture(scope="session")
def fit_result(first_stage, company_graph):
    return fit_reranker(first_stage, company_graph)


@pytest.fixture(scope="session")
def reranker(fit_result):
    return fit_result[0]


@pytest.fixture(scope="session")
def scorer(fit_result):
    return fit_result[1]
