"""Formats a graph's statistics as text."""

from typing import Any


def format_summary(statistics: dict[str, Any]) -> str:
    """Returns the result of `Graph.statistics` as aligned lines."""

    def format_coverage(key: str) -> str:
        fraction = statistics[key] / max(statistics["entities"], 1)
        return f"{statistics[key]:,} entities ({fraction:.1%})"

    graph = "{entities:,} entities, {relations:,} relations"
    if statistics["symmetric_relations"]:
        graph += " ({symmetric_relations:,} declared symmetric)"
    lines = [
        ("Graph", graph.format(**statistics)),
        ("Triples", "{train:,} train, {valid:,} valid, {test:,} test".format(**statistics)),
    ]
    negatives = "{valid_negatives:,} valid, {test_negatives:,} test"
    if statistics["train_negatives"]:
        negatives = "{train_negatives:,} train, " + negatives
    if any(statistics[f"{split}_negatives"] for split in ("train", "valid", "test")):
        lines.append(("Negatives", negatives.format(**statistics)))
    lines += [("Columns", f"{table}: {text}") for table, text in statistics["columns"].items()]
    slots = f"{statistics['typed_slots']:,} of {2 * statistics['relations']:,} relation slots"
    types = f"{statistics['types']:,}, on {format_coverage('typed_entities')} and {slots}"
    concepts = f"{statistics['concepts']:,}, on {format_coverage('entities_with_concepts')}"
    lines.append(("Types", types if statistics["types"] else "none"))
    lines.append(("Concepts", concepts if statistics["concepts"] else "none"))
    if statistics["named_entities"]:
        lines.append(("Names", format_coverage("named_entities")))
    if statistics["described_entities"]:
        lines.append(("Descriptions", format_coverage("described_entities")))
    if statistics["classes"]:
        classes = f"{statistics['classes']:,}, on {format_coverage('classified_entities')}"
        lines.append(("Classes", classes))
    lines += [("Note", f"{reason}: {count:,}") for reason, count in statistics["notes"].items()]
    return "\n".join(f"{title:<14}{text}" for title, text in lines)
